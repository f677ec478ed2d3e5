T: 64
eps: 0.125
delta: 0.5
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
  name: gd
  step: null
  output: null
  radius: null
  full_batch: false
oracle:
  name: mixed
  sources:
  - init
  - minibatch
  batch: 32
  sampling: replace
  same_rows: false
  sum_precision: float32
  precision: float32
  mode: stochastic
fn:
  name: logistic
  l2: 0.01
  intercept: true
study:
  name: attribute
