#include "torch.h"

/* The values of python/tcmm/_torch/framework.py. */
typedef enum { FAILED = -1, DIRECT, RECORDED, DISPATCHED } route;

/* Set once, and kept until the process ends. */
static struct {
    PyObject *adapter;
    const dlpack_exchange *exchange;
    PyTypeObject *tensor_type, *parameter_type, *dtype_type;
    PyObject *mode_tests, *is_grad_enabled, *forward_ad, *is_neg, *is_conj;
    PyObject *empty_on_cpu, *empty_on_gpu, *current_gpu;
    PyObject *requires_grad_name, *level_name;
} torch;

static const dlpack_exchange *find_exchange(PyObject *tensor_type) {
    PyObject *capsule = PyObject_GetAttrString(tensor_type, "__dlpack_c_exchange_api__");
    const dlpack_exchange *exchange =
        capsule ? PyCapsule_GetPointer(capsule, DLPACK_EXCHANGE_CAPSULE) : NULL;
    Py_XDECREF(capsule); /* the table itself is static */
    while (exchange && exchange->major != DLPACK_MAJOR_VERSION)
        exchange = exchange->older_table;
    if (exchange && exchange->describe)
        return exchange;
    PyErr_Format(PyExc_ImportError, "this PyTorch has no C exchange table of DLPack %d",
                 DLPACK_MAJOR_VERSION);
    return NULL;
}

PyObject *torch_bind(PyObject *module, PyObject *arguments, PyObject *keywords) {
    (void)module;
    static char *names[] = {"framework",  "tensor_type",     "parameter_type", "dtype_type",
                            "mode_tests", "is_grad_enabled", "forward_ad",     "is_neg",
                            "is_conj",    "empty_on_cpu",    "empty_on_gpu",   "current_gpu",
                            NULL};
    PyObject *adapter;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OO!O!O!O!OOOOOOO", names, &adapter,
                                     &PyType_Type, &torch.tensor_type, &PyType_Type,
                                     &torch.parameter_type, &PyType_Type, &torch.dtype_type,
                                     &PyTuple_Type, &torch.mode_tests, &torch.is_grad_enabled,
                                     &torch.forward_ad, &torch.is_neg, &torch.is_conj,
                                     &torch.empty_on_cpu, &torch.empty_on_gpu, &torch.current_gpu))
        return NULL;
    Py_INCREF(arguments);
    Py_XINCREF(keywords);
    torch.requires_grad_name = PyUnicode_InternFromString("requires_grad");
    torch.level_name = PyUnicode_InternFromString("_current_level");
    torch.exchange = PyErr_Occurred() ? NULL : find_exchange((PyObject *)torch.tensor_type);
    if (!torch.exchange)
        return NULL;
    torch.adapter = adapter;
    Py_RETURN_NONE;
}

bool torch_is_adapter(PyObject *adapter) {
    return adapter == torch.adapter;
}

/* ---- Reading and making tensors ---- */

static tcmm_dtype dtype_of(const dlpack_tensor *tensor) {
    static const struct {
        uint8_t code, bits;
        tcmm_dtype dtype;
    } known[] = {{DLPACK_BFLOAT, 16, TCMM_BF16}, {DLPACK_FLOAT, 16, TCMM_F16},
                 {DLPACK_FLOAT, 32, TCMM_F32},   {DLPACK_E4M3, 8, TCMM_E4M3},
                 {DLPACK_E5M2, 8, TCMM_E5M2},    {DLPACK_INT, 8, TCMM_S8},
                 {DLPACK_INT, 32, TCMM_S32},     {DLPACK_E8M0, 8, TCMM_E8M0},
                 {DLPACK_UINT, 8, TCMM_E8M0},    {DLPACK_FLOAT, 64, TCMM_F64},
                 {DLPACK_COMPLEX, 64, TCMM_C64}, {DLPACK_COMPLEX, 128, TCMM_C128}};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (tensor->type_code == known[i].code && tensor->type_bits == known[i].bits)
            return known[i].dtype;
    return TCMM_NO_TYPE;
}

/* Empty tensors may have no address, but so do lazy zeros and tensors whose storage was freed. */
static bool has_memory(const dlpack_tensor *tensor) {
    for (int i = 0; !tensor->data && i < tensor->ndim; i++)
        if (tensor->shape[i] == 0)
            return true;
    return tensor->data;
}

static bool describe(PyObject *tensor, dlpack_tensor *description) {
    if (torch.exchange->describe(tensor, description) != 0) {
        PyErr_Clear();
        return false;
    }
    return (description->device_type == DLPACK_CUDA || description->device_type == DLPACK_CPU) &&
           has_memory(description);
}

/* DLPack has no word for a lazy conjugate. */
static bool read_conjugation(PyObject *tensor, array *self) {
    PyObject *answer = PyObject_CallFunctionObjArgs(torch.is_conj, tensor, NULL);
    const bool answered = answer;
    self->conjugated = answer == Py_True;
    Py_XDECREF(answer);
    return answered;
}

bool torch_read(PyObject *tensor, array *self) {
    dlpack_tensor description;
    if (!PyObject_TypeCheck(tensor, torch.tensor_type) || !describe(tensor, &description))
        return false;
    const tcmm_dtype dtype = dtype_of(&description);
    if (dtype && array_from_tensor(&description, dtype, "a tensor", self) &&
        (description.type_code != DLPACK_COMPLEX || read_conjugation(tensor, self)))
        return true;
    PyErr_Clear();
    return false;
}

bool torch_read_indices(PyObject *tensor, array *self, int32_t *index_bytes) {
    dlpack_tensor description;
    if (!PyObject_TypeCheck(tensor, torch.tensor_type) || !describe(tensor, &description) ||
        description.type_code != DLPACK_INT || description.type_bits < 32)
        return false;
    *index_bytes = description.type_bits / 8;
    if (array_from_tensor(&description, TCMM_S32, "a tensor", self))
        return true;
    PyErr_Clear();
    return false;
}

/* Fails, with no exception, if they overflow. */
static bool pack_strides(array *self) {
    int64_t stride = 1;
    for (int i = 0; i < self->rank; i++) {
        const int64_t extent = self->axes[i].extent;
        self->axes[i].stride = stride;
        if (__builtin_mul_overflow(stride, extent ? extent : 1, &stride))
            return false;
    }
    return true;
}

static bool is_current_gpu(int gpu) {
    PyObject *current = PyObject_CallNoArgs(torch.current_gpu);
    const bool same = current && PyLong_AsLong(current) == gpu;
    Py_XDECREF(current);
    return same;
}

PyObject *torch_empty(array *wanted, PyObject *dtype) {
    const bool on_cpu = wanted->device == HOST;
    if (Py_TYPE(dtype) != torch.dtype_type || !pack_strides(wanted) ||
        !(on_cpu || is_current_gpu(wanted->device)))
        return NULL;
    PyObject *shape = array_shape(wanted), *strides = shape ? array_strides(wanted) : NULL;
    PyObject *maker = on_cpu ? torch.empty_on_cpu : torch.empty_on_gpu;
    PyObject *result =
        strides ? PyObject_CallFunctionObjArgs(maker, shape, strides, dtype, NULL) : NULL;
    Py_XDECREF(shape);
    Py_XDECREF(strides);
    return result;
}

bool torch_stream(int gpu, void **stream) {
    return torch.exchange->current_stream(DLPACK_CUDA, gpu, stream) == 0;
}

/* ---- Which calls may go round the dispatcher ---- */

/* Consumes the outcome of a call, and gives `if_true`, DIRECT or FAILED. */
static route route_if(PyObject *answer, route if_true) {
    const int truth = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    if (truth < 0)
        return FAILED;
    return truth ? if_true : DIRECT;
}

static route route_of_modes(void) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(torch.mode_tests); i++) {
        const route found =
            route_if(PyObject_CallNoArgs(PyTuple_GetItem(torch.mode_tests, i)), DISPATCHED);
        if (found != DIRECT)
            return found;
    }
    /* While a level of forward-mode differentiation is open, any tensor may carry a tangent. */
    PyObject *level = PyObject_GetAttr(torch.forward_ad, torch.level_name);
    if (!level)
        return FAILED;
    const long number = PyLong_AsLong(level);
    Py_DECREF(level);
    return number >= 0 ? DISPATCHED : DIRECT;
}

static route route_of_tensor(PyObject *tensor) {
    dlpack_tensor description;
    /* What is no tensor at all goes on to the product, whose refusal names the argument. */
    if (Py_TYPE(tensor) != torch.tensor_type && Py_TYPE(tensor) != torch.parameter_type)
        return PyObject_TypeCheck(tensor, torch.tensor_type) ? DISPATCHED : DIRECT;
    if (!describe(tensor, &description))
        return DISPATCHED;
    const route found =
        route_if(PyObject_CallFunctionObjArgs(torch.is_neg, tensor, NULL), DISPATCHED);
    return found != DIRECT ? found
                           : route_if(PyObject_GetAttr(tensor, torch.requires_grad_name), RECORDED);
}

PyObject *torch_route(PyObject *module, PyObject *tensors) {
    (void)module;
    if (!torch.adapter || !PyTuple_Check(tensors))
        return PyErr_Format(PyExc_TypeError, "route takes a tuple, once PyTorch is bound");
    route found = route_of_modes();
    for (Py_ssize_t i = 0; i < PyTuple_Size(tensors) && found != FAILED && found != DISPATCHED;
         i++) {
        PyObject *tensor = PyTuple_GetItem(tensors, i);
        const route own = tensor == Py_None ? DIRECT : route_of_tensor(tensor);
        found = own == DIRECT ? found : own;
    }
    if (found == RECORDED)
        found = route_if(PyObject_CallNoArgs(torch.is_grad_enabled), RECORDED);
    return found == FAILED ? NULL : PyLong_FromLong(found);
}
