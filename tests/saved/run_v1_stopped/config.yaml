tokenizer:
  bins: 64
  layout:
  - {field: box, order: cxcywh}
  - {field: label}
  - {field: polygon}
augment: []
min_visibility: 0.4
flip_pairs:
- [3, 4]
- [5, 6]
sequence: {order: random, winding: clockwise, first_vertex: top_left, max_vertices: 64}
train:
  image_size: [64, 64]
  steps: 6
  tile: null
  bands: null
  max_tokens: 119
  seed: 0
  batch_size: 2
  learning_rate: 0.01
  encoder: tiny-resnet
  encoder_rate: 1.0
  stages: null
  frozen_stages: 0
  dim: 16
  layers: 1
  precision: float32
  checks: 3
  workers: null
