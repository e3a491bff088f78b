# From labels of any type to their indices.

from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

cdef enum:
    MAX_MEMO_BITS = 12


cdef inline uint64_t word_at(const char *label, Py_ssize_t size) noexcept:
    """Up to eight bytes of a label. Sizes over 2 are nearly always multiples of 4."""
    cdef uint64_t word = 0
    cdef uint32_t half
    cdef Py_ssize_t i
    if size >= 8:
        memcpy(&word, label, 8)
    elif size == 4:
        memcpy(&half, label, 4)
        word = half
    else:
        for i in range(size):
            word = word << 8 | <unsigned char>label[i]
    return word


cdef inline uint64_t hash_label(const char *label, Py_ssize_t size) noexcept:
    cdef uint64_t mixed = 0
    cdef Py_ssize_t at
    for at in range(0, size, 8):
        mixed = (mixed ^ mixed >> 32 ^ word_at(label + at, size - at)) * 0x9E3779B97F4A7C15ULL
    return mixed


cdef inline bint are_same_bytes(const char *a, const char *b, Py_ssize_t size) noexcept:
    cdef uint64_t difference = 0
    cdef Py_ssize_t at
    for at in range(0, size, 8):
        difference |= word_at(a + at, size - at) ^ word_at(b + at, size - at)
    return difference == 0


def index_labels(ndarray labels not None, index):
    """`[index[label] for label in labels.tolist()]` for a vector, as an array.

    A memo of where each pattern of bytes was last seen spares nearly all of the look-ups.
    """
    cdef Py_ssize_t count = labels.shape[0], step = labels.strides[0], i, seen
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(labels)
    cdef const char *data = cnp.PyArray_BYTES(labels)
    cdef ndarray result = cnp.PyArray_SimpleNew(1, labels.shape, cnp.NPY_INTP)
    cdef Py_ssize_t *indices = <Py_ssize_t *>cnp.PyArray_DATA(result)
    cdef Py_ssize_t memo[1 << MAX_MEMO_BITS]
    cdef uint64_t slot
    cdef int bits = 3
    while bits < MAX_MEMO_BITS and 1 << bits < 4 * count:
        bits += 1
    memset(memo, -1, sizeof(Py_ssize_t) << bits)
    for i in range(count):
        slot = hash_label(data + i * step, size) >> (64 - bits)
        seen = memo[slot]
        if seen >= 0 and are_same_bytes(data + i * step, data + seen * step, size):
            indices[i] = indices[seen]
        else:
            indices[i] = index[cnp.PyArray_GETITEM(labels, <void *>(data + i * step))]
            memo[slot] = i
    return result
