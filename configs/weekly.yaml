# Retraining under a deployed model: `fidelbpe serve --config configs/weekly.yaml`.
# The first run trains as usual on ./data. Later ones keep every id, and add tokens only if that is worth it.
name: weekly
train:
  grow: 500
gates:
  keep_ids: true
  min_gain: 0.002
