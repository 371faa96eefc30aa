"""Hot loops of SAB and SAS: tensors in, tensors out. `cpu` is Numba and `gpu` is Triton."""
