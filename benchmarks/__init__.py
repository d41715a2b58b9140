"""Speed as a ratio to a peer in the same run. docs/results.md has the results."""

import os

# Before any library starts its threads.
os.environ.update(OMP_NUM_THREADS="1", RAYON_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
