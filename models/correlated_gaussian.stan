// Two standard normals with correlation 0.95.
transformed data {
  matrix[2, 2] L = cholesky_decompose([[1, 0.95], [0.95, 1]]);
}
parameters {
  vector[2] x;
}
model {
  x ~ multi_normal_cholesky([0, 0]', L);
}
