T: 16
eps: 0.125
delta: 0.1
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
  name: stochastic
fn:
  name: smooth
study:
  name: measure
