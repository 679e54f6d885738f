# A scorecard: trees of depth 1, which add up to a table of points for each band of each column.
# Put your own `parties` in place of `dataset`, and give each its `monotone` columns.
protocol: stackboost
dataset: {name: breast_cancer}
scorecard: {points: 600, odds: 50, pdo: 20}
params:
  max_depth: 1
  stages: 2 # in the second, each party corrects for what the others' columns explain
  n_estimators: 100
  learning_rate: 0.6
  max_bin: 16
  min_child_weight: 5
