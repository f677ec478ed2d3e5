T: 8
eps: 0.125
delta: 0.1
runs: 64
seed: 0
engine: auto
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
algo:
  name: paper
  step: null
  output: null
  radius: null
  full_batch: false
oracle:
  name: nonstochastic
fn:
  name: smooth
study:
  name: certify
  smoothness: null
  lipschitz: null
