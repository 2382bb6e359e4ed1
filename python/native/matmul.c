#include "matmul.h"

#include "block_scales.h"
#include "fusion.h"
#include "groups.h"
#include "library.h"
#include "lists.h"
#include "options.h"
#include "run.h"
#include "weight.h"
#include "wide.h"

enum { ADAPTER_ARGUMENT, INPUTS_ARGUMENT, OPTIONS_ARGUMENT, OUT_ARGUMENT };

/* The fields of Options and then of Quantisation in python/tcmm/_rules.py. */
enum {
    OUT_DTYPE,
    ALPHA,
    BETA,
    ACTIVATION,
    PRECISION,
    FAST_ACCUMULATE,
    REPRODUCIBLE,
    ENGINE,
    TRANSPOSE_B,
    CONSTANT_B,
    GATE_LIMIT,
    GATE_SLOPE,
    UP_OFFSET,
    SCALE_BLOCK,
    LAYOUT,
    GATE_LAYOUT,
    QUANTISED_DTYPE,
    SCALE_DTYPE,
    OPTIONS
};

static bool is_fp8(tcmm_dtype dtype) {
    return dtype == TCMM_E4M3 || dtype == TCMM_E5M2;
}

static bool is_16_bit(tcmm_dtype dtype) {
    return dtype == TCMM_F16 || dtype == TCMM_BF16;
}

static bool may_mix(tcmm_dtype a, tcmm_dtype b) {
    return is_fp8(a) ? is_fp8(b) : is_16_bit(a) && (b == TCMM_S8 || b == TCMM_E4M3);
}

/* Bytes are read as E8M0, which is how checkpoints store it. */
static bool check_bytes(const array *arrays, const tcmm_op *op, int first, int end) {
    for (int i = first; i < end; i++) {
        const bool is_scale = i == SCALE_A || i == SCALE_B || i == SCALE_GATE;
        if (arrays[i].dtype == TCMM_E8M0 && !(is_scale && op->scale_block)) {
            PyErr_Format(PyExc_TypeError,
                         "%s is uint8 or float8_e8m0fnu, which only scales with scale_block may be",
                         operand_names[i]);
            return false;
        }
    }
    return true;
}

/* The library would refuse these too, but not with a TypeError. */
static bool check_input_types(tcmm_dtype a, tcmm_dtype b, const tcmm_op *op) {
    if (!a || !b)
        PyErr_Format(PyExc_TypeError, "%s is None, but must be an array", a ? "b" : "a");
    else if (weight_is_present(&op->weight) && !is_16_bit(a))
        PyErr_Format(PyExc_TypeError, "a is %s, but a Weight needs f16 or bf16",
                     tcmm_dtype_name(a));
    else if (a != b && !may_mix(a, b))
        PyErr_Format(PyExc_TypeError,
                     "a is %s and b is %s, but they must have one type, or both be FP8, or be f16 "
                     "or bf16 with s8 or e4m3",
                     tcmm_dtype_name(a), tcmm_dtype_name(b));
    else if (a == TCMM_S32)
        PyErr_SetString(PyExc_TypeError,
                        "a and b are int32, which is only an output type: convert them to int8");
    else
        return true;
    return false;
}

static bool check_gate(const array *gate, const array *b) {
    if (gate->dtype != b->dtype) {
        PyErr_Format(PyExc_TypeError, "gate is %s and b is %s, but they must have one type",
                     tcmm_dtype_name(gate->dtype), tcmm_dtype_name(b->dtype));
        return false;
    }
    return array_same_shape(gate, b) ||
           array_refuse_shapes(gate, "gate", b, "b", "but they must have one shape");
}

/* `listed` is NULL for a product that takes no lists. */
static bool read_operand(framework *owner, lists *listed, PyObject *object, int operand,
                         array *arrays) {
    if (listed && (operand <= C || operand == OUT) && PyList_Check(object))
        return lists_read(listed, owner, object, operand, &arrays[operand]);
    return framework_read(owner, object, operand_names[operand], &arrays[operand]);
}

static bool read_inputs(framework *owner, lists *listed, PyObject *inputs, array *arrays) {
    const Py_ssize_t given = PyTuple_Size(inputs);
    for (int i = 0; i < INPUTS; i++)
        if (i >= given)
            array_set_absent(&arrays[i]);
        else if (!read_operand(owner, listed, PyTuple_GetItem(inputs, i), i, arrays))
            return false;
    return true;
}

static bool read_weights(array *arrays, PyObject *options, tcmm_op *op) {
    PyObject *of_b = PyTuple_GetItem(options, LAYOUT),
             *of_gate = PyTuple_GetItem(options, GATE_LAYOUT);
    return PySequence_Size(of_b) == 0 ||
           (weight_read(&arrays[B], "b", of_b, &op->weight) &&
            (!arrays[GATE].dtype || weight_read(&arrays[GATE], "gate", of_gate, &op->gate_weight)));
}

static bool read_quantisation(product *self, framework *owner, PyObject *options) {
    array *arrays = self->batch.arrays;
    if (PyTuple_Size(options) < OPTIONS)
        return true;
    self->op.scale_block = PyLong_AsLongLong(PyTuple_GetItem(options, SCALE_BLOCK));
    if (PyErr_Occurred() || !read_weights(arrays, options, &self->op))
        return false;
    PyObject *const dtypes[] = {PyTuple_GetItem(options, QUANTISED_DTYPE),
                                PyTuple_GetItem(options, SCALE_DTYPE)};
    PyObject *made[2];
    return dtypes[0] == Py_None || block_scales_quantize_array(owner, owner->like, "a", dtypes,
                                                               &arrays[A], &arrays[SCALE_A], made);
}

static bool check_inputs(const array *arrays, const tcmm_op *op) {
    return check_bytes(arrays, op, A, INPUTS) &&
           check_input_types(arrays[A].dtype, arrays[B].dtype, op) &&
           (!arrays[GATE].dtype || check_gate(&arrays[GATE], &arrays[B])) &&
           (!op->scale_block || block_scales_check(arrays));
}

/* A quantised product is mostly the reading of its weight. So if a's batches share one, a copy of
 * a that makes them into rows costs less than reading it for each. */
static bool even_rows(product *self, framework *owner, PyObject *inputs) {
    array *arrays = self->batch.arrays;
    if (arrays[A].rank <= FIRST_BATCH_AXIS || arrays[B].rank > FIRST_BATCH_AXIS ||
        !batch_is_quantised(arrays, &self->op))
        return true;
    return framework_even_rows(owner, owner->like, "a", &arrays[A]) &&
           (PyTuple_Size(inputs) <= SCALE_A ||
            framework_even_rows(owner, PyTuple_GetItem(inputs, SCALE_A), "scale_a",
                                &arrays[SCALE_A]));
}

static bool read_outputs(framework *owner, lists *listed, PyObject *const *outputs,
                         Py_ssize_t given, array *arrays) {
    for (int i = OUT; i < OPERANDS; i++)
        if (i - OUT >= given)
            array_set_absent(&arrays[i]);
        else if (!read_operand(owner, listed, outputs[i - OUT], i, arrays))
            return false;
    return true;
}

static bool apply_options(product *self, PyObject *options) {
    array *a = &self->batch.arrays[A], *b = &self->batch.arrays[B];
    tcmm_op *op = &self->op;
    tcmm_dtype precision;
    uint32_t transpose_b = 0;
    self->options = (tcmm_options){.size = sizeof self->options};
    if (!options_factor(PyTuple_GetItem(options, ALPHA), "alpha, times any scale that is a number,",
                        a->dtype, &op->alpha, &op->alpha_imag) ||
        !options_factor(PyTuple_GetItem(options, BETA), "beta", a->dtype, &op->beta,
                        &op->beta_imag) ||
        !options_activation(PyTuple_GetItem(options, ACTIVATION), &op->activation) ||
        !options_precision(PyTuple_GetItem(options, PRECISION), &precision) ||
        !options_flag(PyTuple_GetItem(options, FAST_ACCUMULATE), TCMM_FAST_ACCUMULATE,
                      &op->flags) ||
        !options_flag(PyTuple_GetItem(options, REPRODUCIBLE), TCMM_REPRODUCIBLE, &op->flags) ||
        !options_engine(PyTuple_GetItem(options, ENGINE), &self->options.engine) ||
        !options_flag(PyTuple_GetItem(options, TRANSPOSE_B), 1, &transpose_b) ||
        !options_flag(PyTuple_GetItem(options, CONSTANT_B), TCMM_CONSTANT_B, &op->flags))
        return false;
    if (PyTuple_Size(options) > UP_OFFSET &&
        !options_gate(options, GATE_LIMIT, &op->gate_limit, &op->gate_slope, &op->up_offset))
        return false;
    array *const factors[] = {a, b, &self->batch.arrays[GATE]};
    for (size_t i = 0; i < sizeof factors / sizeof(array *); i++) {
        if (factors[i]->dtype == TCMM_F32)
            factors[i]->dtype = precision;
        if (transpose_b && factors[i] != a && factors[i]->rank > 1)
            array_transpose(factors[i]);
    }
    return true;
}

static bool check_output(const array *output, const char *name, const array *wanted) {
    if (array_same_shape(output, wanted)) {
        if (output->read_only)
            PyErr_Format(PyExc_ValueError, "%s is read-only", name);
        return !output->read_only;
    }
    PyObject *has = array_shape(output), *needs = has ? array_shape(wanted) : NULL;
    if (needs)
        PyErr_Format(PyExc_ValueError, "%s has shape %R, but the result has %R", name, has, needs);
    Py_XDECREF(has);
    Py_XDECREF(needs);
    return false;
}

/* Returns `given`, or a new array if that is None. */
static PyObject *find_out(framework *owner, PyObject *given, PyObject *dtype, array *arrays) {
    array shape;
    array *wanted = given == Py_None ? &arrays[OUT] : &shape;
    if (!(arrays[ENDS].dtype ? groups_result_shape(arrays, wanted)
                             : batch_result_shape(&arrays[A], &arrays[B], wanted)))
        return NULL;
    for (int i = OUT; i < OPERANDS; i++)
        if (arrays[i].dtype && !check_output(&arrays[i], operand_names[i], wanted))
            return NULL;
    wanted->device = arrays[A].device;
    return given == Py_None ? framework_empty(owner, dtype, wanted) : Py_NewRef(given);
}

/* One new array for both preactivations, with the gate's and then up's in each row. */
static PyObject *make_preactivations(framework *owner, PyObject *dtype, array *arrays) {
    array *up = &arrays[PREACTIVATION], *gate = &arrays[GATE_PREACTIVATION];
    *up = arrays[OUT];
    if (!arrays[GATE].dtype)
        return framework_empty(owner, dtype, up);
    const int halves = up->rank > 0 ? ROW_AXIS : COL_AXIS;
    array_insert_axis(up, halves);
    up->axes[halves].extent = 2;
    PyObject *both = framework_empty(owner, dtype, up);
    if (both) {
        *gate = *up;
        array_select(gate, halves, 0);
        array_select(up, halves, 1);
    }
    return both;
}

static bool find_device(product *self) {
    const array *arrays = self->batch.arrays;
    self->device = library_check_devices(arrays, operand_names, OPERANDS)
                       ? library_device(arrays[A].device)
                       : NULL;
    return self->device;
}

static bool resolve_conjugates(product *self, framework *owner, lists *listed, PyObject *inputs) {
    array *arrays = self->batch.arrays;
    wide_conjugate_factors(arrays, &self->op);
    for (int i = C; i <= BIAS; i++) {
        if (!wide_needs_conjugate_copy(arrays, i))
            continue;
        PyObject *copy = PyObject_CallMethod(owner->adapter, "conjugate_memory", "(O)",
                                             PyTuple_GetItem(inputs, i));
        if (!framework_hold(owner, copy) || !read_operand(owner, listed, copy, i, arrays))
            return false;
    }
    return true;
}

static bool run_arranged(product *self, framework *owner) {
    return self->batch.arrays[A].device == HOST ? run_on_cpu(self) : run_on_gpu(self, owner);
}

bool matmul_run(product *self, framework *owner) {
    return (self->batch.arrays[ENDS].dtype ? groups_arrange(&self->batch, &self->op)
                                           : batch_arrange(&self->batch, &self->op)) &&
           run_arranged(self, owner);
}

static bool is_tuple_of(PyObject *object, Py_ssize_t least, Py_ssize_t most) {
    return PyTuple_Check(object) && PyTuple_Size(object) >= least && PyTuple_Size(object) <= most;
}

/* Reads a call's arguments, and returns its out. */
static PyObject *begin(product *self, framework *owner, lists *listed, PyObject *const *arguments,
                       Py_ssize_t count) {
    const Py_ssize_t outputs = count - OUT_ARGUMENT;
    if (outputs < 0 || outputs > SCALE_OUT - OUT ||
        !is_tuple_of(arguments[INPUTS_ARGUMENT], B + 1, INPUTS) ||
        !is_tuple_of(arguments[OPTIONS_ARGUMENT], GATE_LIMIT, OPTIONS)) {
        PyErr_Format(PyExc_TypeError, "a product takes a framework, inputs, options and outputs");
        return NULL;
    }
    PyObject *inputs = arguments[INPUTS_ARGUMENT], *options = arguments[OPTIONS_ARGUMENT];
    array *arrays = self->batch.arrays;
    owner->adapter = arguments[ADAPTER_ARGUMENT];
    owner->like = PyTuple_GetItem(inputs, A);
    if (listed && PyList_Check(owner->like) && PyList_Size(owner->like) > 0)
        owner->like = PyList_GetItem(owner->like, 0);
    self->op = (tcmm_op){.size = sizeof self->op};
    if (!read_inputs(owner, listed, inputs, arrays) || !read_quantisation(self, owner, options) ||
        !check_inputs(arrays, &self->op) || !even_rows(self, owner, inputs) ||
        !apply_options(self, options) ||
        !read_outputs(owner, listed, &arguments[OUT_ARGUMENT], outputs, arrays))
        return NULL;
    PyObject *out = find_out(owner, outputs ? arguments[OUT_ARGUMENT] : Py_None,
                             PyTuple_GetItem(options, OUT_DTYPE), arrays);
    if (out && !(check_bytes(arrays, &self->op, OUT, SCALE_OUT) && wide_check(arrays, &self->op) &&
                 find_device(self) && resolve_conjugates(self, owner, listed, inputs)))
        Py_CLEAR(out);
    return out;
}

PyObject *matmul(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    framework owner = {0};
    product self; /* large, so it is set piece by piece */
    PyObject *out = begin(&self, &owner, NULL, arguments, count);
    if (out && !matmul_run(&self, &owner))
        Py_CLEAR(out);
    framework_release(&owner);
    return out;
}

static bool clear(framework *owner, PyObject *out) {
    return framework_hold(owner, PyObject_CallMethod(owner->adapter, "clear", "(O)", out));
}

PyObject *blas_matmul(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    enum { TRIANGLE_ARGUMENT = OUT_ARGUMENT + 1 };
    if (count != TRIANGLE_ARGUMENT + 1 || !is_tuple_of(arguments[INPUTS_ARGUMENT], B + 1, GATE) ||
        !is_tuple_of(arguments[OPTIONS_ARGUMENT], GATE_LIMIT, GATE_LIMIT))
        return PyErr_Format(PyExc_TypeError,
                            "blas_matmul takes a plain product, out and a triangle");
    framework owner = {0};
    lists listed = {0};
    product self;
    PyObject *out = begin(&self, &owner, &listed, arguments, TRIANGLE_ARGUMENT);
    const bool is_new = arguments[OUT_ARGUMENT] == Py_None;
    if (out && !(options_triangle(arguments[TRIANGLE_ARGUMENT], &self.op.triangle) &&
                 batch_arrange(&self.batch, &self.op) && lists_attach(&listed, &owner, &self) &&
                 (self.op.triangle == TCMM_WHOLE || !is_new || clear(&owner, out)) &&
                 run_arranged(&self, &owner)))
        Py_CLEAR(out);
    framework_release(&owner);
    return out;
}

static PyObject *run_and_keep(product *self, framework *owner, PyObject *out, PyObject *dtype) {
    PyObject *kept = make_preactivations(owner, dtype, self->batch.arrays);
    PyObject *pair = kept && matmul_run(self, owner) ? PyTuple_Pack(2, out, kept) : NULL;
    Py_XDECREF(kept);
    return pair;
}

static PyObject *run_and_scale(product *self, framework *owner, PyObject *out, PyObject *dtype) {
    array *arrays = self->batch.arrays;
    if (arrays[B].rank <= ROW_AXIS)
        return PyErr_Format(PyExc_ValueError, "b is a vector, but quantize_out needs a matrix");
    PyObject *scales = block_scales_empty(owner, dtype, &arrays[OUT], &arrays[SCALE_OUT]);
    PyObject *pair = scales && matmul_run(self, owner) ? PyTuple_Pack(2, out, scales) : NULL;
    Py_XDECREF(scales);
    return pair;
}

PyObject *matmul_and_quantize(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    if (count != OUT_ARGUMENT || !is_tuple_of(arguments[OPTIONS_ARGUMENT], OPTIONS, OPTIONS))
        return PyErr_Format(PyExc_TypeError, "matmul_and_quantize takes all options, and no out");
    framework owner = {0};
    product self;
    PyObject *dtype = PyTuple_GetItem(arguments[OPTIONS_ARGUMENT], SCALE_DTYPE);
    PyObject *out = begin(&self, &owner, NULL, arguments, count);
    PyObject *pair = out ? run_and_scale(&self, &owner, out, dtype) : NULL;
    Py_XDECREF(out);
    framework_release(&owner);
    return pair;
}

PyObject *matmul_if_fast(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    if (count != OUT_ARGUMENT + 1)
        return PyErr_Format(PyExc_TypeError, "matmul_if_fast takes four arguments");
    const bool keeps = arguments[OUT_ARGUMENT] == Py_True;
    framework owner = {0};
    product self;
    PyObject *out = begin(&self, &owner, NULL, arguments, OUT_ARGUMENT), *result = NULL;
    if (out && !fusion_pays(&self, keeps))
        result = Py_NewRef(Py_None);
    else if (out && keeps)
        result = run_and_keep(&self, &owner, out,
                              PyTuple_GetItem(arguments[OPTIONS_ARGUMENT], OUT_DTYPE));
    else if (out && matmul_run(&self, &owner))
        result = Py_NewRef(out);
    Py_XDECREF(out);
    framework_release(&owner);
    return result;
}
