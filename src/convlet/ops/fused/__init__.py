"""The back ends for networks that pool one convolution by its maximum, and so need no vector for each token."""
