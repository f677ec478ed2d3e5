T: 64
eps: 0.125
delta: 0.001
runs: 4
seed: 0
engine: auto
checkpoints: 0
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
  name: compare
  methods:
  - gd
  - adam
