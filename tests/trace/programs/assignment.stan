// Slices and multiple indices on the left, aliasing, and compound operators.
parameters {
  vector[4] v;
  matrix[3, 3] A;
}
transformed parameters {
  vector[4] shifted = v;
  matrix[3, 3] B = A;
  array[3] vector[4] stack = rep_array(v, 3);
  array[2, 3] real table = rep_array(0, 2, 3);
  array[2] matrix[3, 3] pair = {A, A'};
  shifted[2:] = shifted[:3];
  shifted[{4, 1}] .*= shifted[{1, 4}];
  B[1] = B[3] + B[:, 2]';
  B[2:3, {3, 1}] = B[1:2, 1:2];
  B[:, 2] /= 2 + v[1];
  B *= A;
  B[{2, 2}, 1] = v[1:2];
  stack[2:3, 1] = {A[1, 1], A[2, 2]};
  stack[{3, 1}, 2:3] = stack[1:2, 3:4];
  stack[2][4] -= 1;
  table[:, 2] = to_array_1d(v[1:2]);
  table[1, {3, 1}] = {1, 2};
  pair[2, 2] = pair[1, 3];
  pair[:, 1, 2] = table[:, 2];
}
model {
  target += -dot_self(shifted) - sum(square(B)) + stack[1]' * stack[3] + prod(stack[2]) + table[2, 2] * table[1, 1];
  target += sum(pair[1] * pair[2]);
}
generated quantities {
  array[2, 2] int counts = {{1, 2}, {3, 4}};
  counts[2] = counts[1, {2, 1}];
  counts[1, 1] *= 7;
}
