# Building outlines in aerial tiles. Each ring is clockwise from its top vertex, whatever the turn or flip.
tokenizer:
  layout: [{field: polygon}]
  bins: 225
augment:
  - RandomCrop: {height: 224, width: 224, pad_if_needed: true}
  - D4
  - RandomBrightnessContrast
resize:
  - Resize: {height: 224, width: 224}
min_visibility: 0.2
sequence:
  order: raster
  winding: clockwise
  first_vertex: top_left
  max_vertices: 32
  max_tokens: 512
train:
  max_tokens: 512
