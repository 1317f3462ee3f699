// Complex arithmetic, and convolution by Fourier transforms.
data {
  complex_matrix[2, 3] given;
}
parameters {
  complex z;
  complex_vector[2] w;
  vector[6] x;
}
transformed parameters {
  complex_vector[6] spectrum = fft(x) .* conj(fft([0.5, 0.3, 0.2, 0, 0, 0]'));
  complex_matrix[2, 3] mixed = inv_fft2(fft2(given) * z + w * [1, 2i, z]);
  array[5] complex values = {exp(z) + log(z) * log10(z), sqrt(z) - z ^ w[1], sin(z) * cos(z) / tan(w[2]),
                             sinh(z) + cosh(z) * tanh(z), polar(x[1] ^ 2, x[2]) + prod(w) + to_complex(x[3], 1)};
  mixed[2, 2:3] += -w' / z;
  values[1] *= 2;
}
model {
  real weight = 1;
  target += -dot_self(get_real(inv_fft(spectrum))) + get_imag(sum(head(spectrum, 2))) + (z == z) + (z != w[1]);
  for (value in to_array_1d(mixed)) {
    weight += 1;
    target += weight * abs(value) + arg(value);
  }
  for (value in values) target += get_real(value) - 0.1 * norm(value) + rows(mixed');
}
