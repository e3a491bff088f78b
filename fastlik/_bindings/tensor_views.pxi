# PyTorch's CPU tensors as the kernels' arrays. They are read through their Python attributes, so
# nothing is compiled against PyTorch.
# Uses: declarations, views

# In the order of fl_dtype.
cdef tuple TENSOR_DTYPE_NAMES = (
    "float16", "bfloat16", "float32", "float64", "int8", "int16", "int32", "int64",
    "uint8", "uint16", "uint32", "uint64",
)
cdef dict tensor_dtypes = {}


cdef int view_tensor(View *view, tensor, int rank=0, bint must_align=True) except -1:
    """Returns whether the kernels can read it. None gives an absent array.

    A tensor with fewer than `rank` axes is broadcast to that many.
    """
    view.array.data = NULL
    if tensor is None:
        return True
    dtype = tensor.dtype
    number = tensor_dtypes.get(dtype)
    if number is None:
        name = str(dtype).removeprefix("torch.").replace("bool", "uint8")
        number = tensor_dtypes[dtype] = TENSOR_DTYPE_NAMES.index(name)
    cdef tuple shape = <tuple>tensor.shape, strides = tensor.stride()
    cdef int i, missing = max(0, rank - len(strides))
    start_view(view, <void *><size_t>tensor.data_ptr(), <fl_dtype><int>number, missing + len(shape))
    cdef int size = fl_itemsize(view.array.dtype)
    # Autograd's tensors of zeros have no data.
    if view.rank > FL_MAX_RANK or not view.array.data:
        return False
    if must_align and <size_t>view.array.data % size:
        return False
    view.elements = 1
    for i in range(view.rank):
        view.shape[i] = 1 if i < missing else shape[i - missing]
        view.strides[i] = 0 if view.shape[i] == 1 else <int64_t>strides[i - missing] * size
        view.elements *= view.shape[i]
    return True


cdef int view_output(View *view, tensor, int rank=0) except -1:
    """For a new tensor, once the input that it is shaped after has been found readable."""
    if view_tensor(view, tensor, rank) and tensor is not None:
        fl_prefer_huge_pages(view.array.data, view.elements * fl_itemsize(view.array.dtype))
    return 0


def prefer_huge_pages(tensor):
    """For a dense tensor that is not yet written, or None."""
    if tensor is not None:
        fl_prefer_huge_pages(<void *><size_t>tensor.data_ptr(), tensor.nbytes)
