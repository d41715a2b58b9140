# python examples/train.py configs/scenes_polygons.yaml --out runs/polygons
tokenizer:
  layout: [{field: polygon}, {field: label}]
  bins: 96
augment:
  - HorizontalFlip
resize:
  - Resize: {height: 96, width: 96}
sequence:
  order: raster
  max_tokens: 64
  winding: clockwise
  first_vertex: top_left
train:
  steps: 1500
  max_tokens: 64
  scenes: shapes
