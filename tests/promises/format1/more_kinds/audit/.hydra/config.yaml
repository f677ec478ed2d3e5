T: 1024
eps: 0.125
delta: 0.001
runs: 4
seed: 0
engine: auto
checkpoints: null
plugin_files: []
backend:
  name: numpy
data:
  name: breast_cancer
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
  name: audit
  train: sklearn.linear_model:SGDClassifier
  files: []
  targets: null
  returns: null
  threshold: 0.2
  gate: churn
