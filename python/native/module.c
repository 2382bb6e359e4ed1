/* tcmm._native: hands DLPack capsules to tcmm_gemm. python/tcmm/_native.pyi describes it. */
#include "batch.h"

enum { MAX_GPUS = 128 };

typedef struct {
    batch batch;
    tcmm_device *device;
    tcmm_op op;
    tcmm_options options;
} product;

static bool check(tcmm_status status) {
    PyObject *type = PyExc_RuntimeError;
    switch (status) {
    case TCMM_OK: return true;
    case TCMM_INVALID_ARGUMENT: type = PyExc_ValueError; break;
    case TCMM_UNSUPPORTED: type = PyExc_NotImplementedError; break;
    case TCMM_OUT_OF_MEMORY: type = PyExc_MemoryError; break;
    default: break;
    }
    PyErr_SetString(type, tcmm_error());
    return false;
}

typedef struct {
    char text[24];
} device_name;

static device_name name_of(int device) {
    device_name name = {"cpu"};
    if (device != HOST)
        (void)snprintf(name.text, sizeof name.text, "cuda:%d", device);
    return name;
}

/* A device opens on first use and stays open. The GIL guards the table. */
static bool open_device(int device, tcmm_device **handle) {
    static tcmm_device *handles[1 + MAX_GPUS];
    if (device < HOST || device >= MAX_GPUS) {
        PyErr_Format(PyExc_ValueError, "there is no cuda:%d", device);
        return false;
    }
    tcmm_device **slot = &handles[device - HOST];
    if (!*slot && !check(tcmm_device_open(name_of(device).text, slot)))
        return false;
    *handle = *slot;
    return true;
}

static bool read_operands(PyObject *const *exported, array *arrays) {
    for (int i = 0; i < OPERANDS; i++) {
        if (!array_read(exported[i], operand_names[i], &arrays[i]))
            return false;
        if (arrays[i].dtype && arrays[i].device != arrays[A].device) {
            PyErr_Format(PyExc_ValueError, "%s is on %s, but a is on %s", operand_names[i],
                         name_of(arrays[i].device).text, name_of(arrays[A].device).text);
            return false;
        }
    }
    if (arrays[OUT].read_only)
        PyErr_SetString(PyExc_ValueError, "out is read-only");
    return !arrays[OUT].read_only;
}

/* Calls may differ in alignment, and so in their plans. */
static bool measure_workspace(product *self, size_t *bytes) {
    for (int64_t call = 0; call < self->batch.calls; call++) {
        tcmm_plan_info plan = {.size = sizeof plan};
        batch_select(&self->batch, call, &self->op);
        if (!check(tcmm_query(self->device, &self->op, &self->options, &plan)))
            return false;
        if (plan.workspace_bytes > *bytes)
            *bytes = plan.workspace_bytes;
    }
    return true;
}

/* Returns the workspace's owner, which is None if there is no workspace. */
static PyObject *borrow_workspace(product *self, PyObject *allocate) {
    size_t bytes = 0;
    const int device = self->batch.arrays[A].device;
    if (device != HOST && !measure_workspace(self, &bytes))
        return NULL;
    if (bytes == 0)
        Py_RETURN_NONE;
    array workspace;
    PyObject *owner = PyObject_CallFunction(allocate, "ni", (Py_ssize_t)bytes, device);
    if (!owner || !array_read(owner, "the workspace", &workspace)) {
        Py_XDECREF(owner);
        return NULL;
    }
    self->options.workspace = workspace.data;
    self->options.workspace_bytes = workspace.data ? bytes : 0;
    return owner;
}

static bool run(product *self) {
    tcmm_status status = TCMM_OK;
    PyThreadState *thread = PyEval_SaveThread();
    for (int64_t call = 0; call < self->batch.calls && status == TCMM_OK; call++) {
        batch_select(&self->batch, call, &self->op);
        status = tcmm_gemm(self->device, &self->op, &self->options);
    }
    PyEval_RestoreThread(thread);
    return check(status);
}

static int to_pointer(PyObject *number, void *pointer) {
    *(void **)pointer = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred();
}

static PyObject *gemm(PyObject *module, PyObject *arguments) {
    (void)module;
    product self; /* large, so it is set piece by piece */
    self.op = (tcmm_op){.size = sizeof self.op};
    self.options = (tcmm_options){.size = sizeof self.options};
    PyObject *in[OPERANDS], *allocate;
    if (!PyArg_ParseTuple(arguments, "OOOOOOOddiIiO&O", &in[A], &in[B], &in[OUT], &in[C], &in[BIAS],
                          &in[SCALE_A], &in[SCALE_B], &self.op.alpha, &self.op.beta,
                          &self.op.activation, &self.op.flags, &self.options.engine, to_pointer,
                          &self.options.stream, &allocate) ||
        !read_operands(in, self.batch.arrays) || !batch_arrange(&self.batch) ||
        !open_device(self.batch.arrays[A].device, &self.device))
        return NULL;

    PyObject *workspace = borrow_workspace(&self, allocate);
    const bool done = workspace && run(&self);
    /* The framework's allocator lends the memory again only to later work on the same stream. */
    Py_XDECREF(workspace);
    return done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *version(PyObject *module, PyObject *arguments) {
    (void)module;
    (void)arguments;
    return PyUnicode_FromString(tcmm_version());
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    static PyMethodDef functions[] = {
        {"gemm", gemm, METH_VARARGS, NULL}, {"version", version, METH_NOARGS, NULL}, {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tcmm._native",
                                     .m_methods = functions};
    return PyModuleDef_Init(&definition);
}
