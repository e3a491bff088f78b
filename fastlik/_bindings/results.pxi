# Memory for large results.
#
# The C library hands a large freed block back to the system, so a loop's next gradient would fault
# all its pages in again, which takes up to five times as long as the kernel. This NumPy allocator
# wraps the default one, aligns each block, and keeps a few freed ones. The GIL guards it.
#
# A huge block is cached only after a second result of the same size has been freed, and then with
# MADV_FREE, which lets the system take its pages back whenever it needs them. Its addresses stay
# reserved, so where those are limited no sizeable block is kept.
# Uses: declarations

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy, memset, strcpy


cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyDataMemAllocator:
        void *ctx
        void *(*malloc)(void *ctx, size_t size) noexcept
        void *(*calloc)(void *ctx, size_t count, size_t size) noexcept
        void *(*realloc)(void *ctx, void *data, size_t size) noexcept
        void (*free)(void *ctx, void *data, size_t size) noexcept

    ctypedef struct PyDataMem_Handler:
        char name[127]
        unsigned char version
        PyDataMemAllocator allocator

    void *PyDataMem_DefaultHandler
    object PyDataMem_GetHandler()
    object PyDataMem_SetHandler(object handler)
    object PyArray_NewLikeArray(ndarray prototype, cnp.NPY_ORDER order, cnp.dtype descr, int subok)

cdef enum:
    LARGE_RESULT = 1 << 16  # bytes
    SIZEABLE_RESULT = 1 << 20  # from here on, asking for the limits costs little beside the kernel
    HUGE_RESULT = 1 << 25  # glibc itself keeps freed blocks up to this size
    KEPT_BLOCKS = 4
    CACHE_LINE = 64
    HUGE_PAGE = 1 << 21

cdef struct block_header:  # just before the data
    void *allocation
    size_t allocated
    size_t capacity
    bint worth_keeping

cdef PyDataMemAllocator *numpy_allocator = &(
    <PyDataMem_Handler *>PyCapsule_GetPointer(<object>PyDataMem_DefaultHandler, "mem_handler")
).allocator
cdef block_header *kept[KEPT_BLOCKS]  # oldest first
cdef int kept_count = 0
cdef size_t kept_bytes = 0, most_kept_bytes = 0
cdef size_t last_huge_size = 0  # of the last huge block that was not kept


cdef inline bint suits(size_t capacity, size_t size) noexcept:
    return size <= capacity <= size + size // 4


cdef block_header *take_kept(int index) noexcept:
    global kept_count, kept_bytes
    cdef block_header *block = kept[index]
    cdef int i
    kept_count -= 1
    kept_bytes -= block.allocated
    for i in range(index, kept_count):
        kept[i] = kept[i + 1]
    return block


cdef void release_block(block_header *block) noexcept:
    numpy_allocator.free(numpy_allocator.ctx, block.allocation, block.allocated)


cdef void release_kept_results() noexcept:
    while kept_count:
        release_block(take_kept(0))


def release_memory():
    """Give back to the system every freed result that fastlik has kept for its next calls."""
    global last_huge_size
    release_kept_results()
    last_huge_size = 0
    fl_trim_heap()


def limit_kept_bytes(size_t limit):
    global most_kept_bytes
    most_kept_bytes = limit


cdef void *allocate_result(void *_context, size_t size) noexcept:
    cdef int i
    for i in reversed(range(kept_count)):
        if suits(kept[i].capacity, size):
            return take_kept(i) + 1
    cdef bint huge = size > HUGE_RESULT
    if huge:
        release_kept_results()
    cdef size_t unit = HUGE_PAGE if huge else CACHE_LINE
    cdef size_t allocated = size + 2 * unit + sizeof(block_header)
    cdef void *allocation = numpy_allocator.malloc(numpy_allocator.ctx, allocated)
    if not allocation and kept_count:
        release_kept_results()
        return allocate_result(_context, size)
    if not allocation:
        return NULL
    cdef uintptr_t data = (<uintptr_t>allocation + sizeof(block_header) + unit - 1) // unit * unit
    (<block_header *>data - 1)[0] = block_header(
        allocation, allocated, size, not huge or suits(last_huge_size, size)
    )
    return <void *>data


cdef bint may_keep(block_header *block) noexcept:
    global last_huge_size
    if block.capacity >= SIZEABLE_RESULT and fl_memory_is_limited():
        release_kept_results()
        return False
    if block.allocated > most_kept_bytes:
        return False
    if block.capacity <= HUGE_RESULT:
        return True
    cdef size_t whole_pages = (block.capacity + HUGE_PAGE - 1) // HUGE_PAGE * HUGE_PAGE
    if block.worth_keeping and fl_offer_pages(block + 1, whole_pages):
        return True
    last_huge_size = block.capacity
    return False


cdef void free_result(void *_context, void *data, size_t _size) noexcept:
    global kept_count, kept_bytes
    if not data:
        return
    cdef block_header *block = <block_header *>data - 1
    if not may_keep(block):
        release_block(block)
        return
    while kept_count == KEPT_BLOCKS or kept_bytes + block.allocated > most_kept_bytes:
        release_block(take_kept(0))
    kept[kept_count] = block
    kept_count += 1
    kept_bytes += block.allocated


cdef void *allocate_zeroed_result(void *context, size_t count, size_t size) noexcept:
    cdef void *data = allocate_result(context, count * size)
    return memset(data, 0, count * size) if data else NULL


cdef void *resize_result(void *context, void *data, size_t size) noexcept:
    cdef void *moved = allocate_result(context, size)
    if moved and data:
        memcpy(moved, data, min(size, (<block_header *>data - 1).capacity))
        free_result(context, data, 0)
    return moved


cdef PyDataMem_Handler result_handler
strcpy(result_handler.name, "fastlik")
result_handler.version = 1
result_handler.allocator = PyDataMemAllocator(
    NULL, allocate_result, allocate_zeroed_result, resize_result, free_result
)
cdef object result_capsule = PyCapsule_New(&result_handler, "mem_handler", NULL)


cdef inline bint start_large_result(size_t size) except -1:
    """Switch to this allocator if it is worth it, and the user has not set their own."""
    if size < LARGE_RESULT:
        return False
    current = PyDataMem_GetHandler()
    if <void *>current != PyDataMem_DefaultHandler:
        return False
    PyDataMem_SetHandler(result_capsule)
    return True


cdef inline ndarray empty(int rank, const cnp.npy_intp *shape, fl_dtype computing_type):
    cdef int number = cnp.NPY_FLOAT32 if computing_type == FL_FLOAT32 else cnp.NPY_FLOAT64
    cdef size_t size = cnp.PyArray_MultiplyList(<cnp.npy_intp *>shape, rank)
    cdef bint large = start_large_result(size * fl_itemsize(computing_type))
    try:
        return cnp.PyArray_SimpleNew(rank, <cnp.npy_intp *>shape, number)
    finally:
        if large:
            PyDataMem_SetHandler(<object>PyDataMem_DefaultHandler)


cdef inline ndarray empty_like(ndarray array, dtype):
    cdef bint large = start_large_result(cnp.PyArray_SIZE(array) * (<cnp.dtype>dtype).itemsize)
    try:
        Py_INCREF(dtype)  # NumPy takes this reference
        return PyArray_NewLikeArray(array, cnp.NPY_KEEPORDER, <cnp.dtype>dtype, 0)
    finally:
        if large:
            PyDataMem_SetHandler(<object>PyDataMem_DefaultHandler)


HUGE_RESULT_BYTES = HUGE_RESULT


def result_block(cnp.npy_intp size):
    """At least `size` bytes from this allocator, for a result that is not a NumPy array."""
    cdef cnp.npy_intp words = (size + 3) // 4
    return empty(1, &words, FL_FLOAT32)
