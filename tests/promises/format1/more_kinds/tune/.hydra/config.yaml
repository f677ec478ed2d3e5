T: 1024
eps: 0.2
delta: 0.001
runs: 8
seed: 0
engine: array
checkpoints: null
plugin_files: []
backend:
  name: numpy
data:
  name: auto
  holdout: 0.25
  standardize: true
  split_seed: 0
metric:
  parameter:
    name: parameter
  prediction:
    name: prediction
  loss:
    name: loss
algo:
  name: paper
  step: null
  output: null
  radius: null
  full_batch: false
oracle:
  name: minibatch
  batch: 1
  sampling: replace
fn:
  name: logistic
  l2: 0.01
  intercept: true
study:
  name: tune
  target: 0.3
  gate: null
  budget: 64
  hold: []
