# python examples/train.py configs/scenes_boxes.yaml --out runs/boxes
tokenizer:
  layout: [{field: box, order: cxcywh}, {field: label}]
  bins: 96
augment:
  - HorizontalFlip
resize:
  - Resize: {height: 96, width: 96}
sequence:
  order: raster
  max_tokens: 32
train:
  steps: 1500
  max_tokens: 32
