# python examples/train.py configs/scenes_keypoints.yaml --out runs/keypoints
tokenizer:
  layout: [{field: keypoints}, {field: label}]
  bins: 96
augment:
  - HorizontalFlip
resize:
  - Resize: {height: 96, width: 96}
sequence:
  order: raster
  max_tokens: 64
train:
  steps: 1500
  max_tokens: 64
  scenes: figures
