/* Shows AddressSanitizer what NumPy does, which was built without it. */

#include <Python.h>
#include <numpy/arrayobject.h>
#include <numpy/ufuncobject.h>

void *__asan_region_is_poisoned(void *start, size_t nbytes);
void __asan_report_load_n(void *start, size_t nbytes);

enum { MOST_ARGUMENTS = 4 };

typedef struct {
    PyUFuncGenericFunction loop;
    void *data;
    int count, is_product;
    npy_intp itemsizes[MOST_ARGUMENTS], alignments[MOST_ARGUMENTS];
} Inner;

static void check_run(const Inner *inner, int argument, char *at, npy_intp count, npy_intp step) {
    npy_intp nbytes = inner->itemsizes[argument];
    if (count > 0 && ((npy_intp)at | (count > 1 ? step : 0)) % inner->alignments[argument]) {
        fprintf(stderr, "argument %d of one of NumPy's loops is not aligned\n", argument);
        abort();
    }
    if (count > 0 && (step == nbytes || step == 0)) {
        nbytes *= step ? count : 1;
        count = 1;
    }
    for (npy_intp i = 0; i < count; i++) {
        void *bad = __asan_region_is_poisoned(at + i * step, nbytes);
        if (bad) __asan_report_load_n(bad, 1);
    }
}

static void checked_loop(char **at, const npy_intp *lengths, const npy_intp *steps, void *data) {
    const Inner *inner = data;
    for (int x = 0; x < inner->count; x++) {
        if (!inner->is_product) {
            check_run(inner, x, at[x], lengths[0], steps[x]);
            continue;
        }
        /* (n,k),(k,m)->(n,m), after the length and the steps of the outer loop. */
        const npy_intp rows = lengths[x == 1 ? 2 : 1], columns = lengths[x == 0 ? 2 : 3];
        for (npy_intp row = 0; row < rows; row++)
            check_run(inner, x, at[x] + row * steps[3 + 2 * x], columns, steps[4 + 2 * x]);
    }
    inner->loop(at, lengths, steps, inner->data);
}

/* A ufunc with the same table of loops, each of which first checks all that it will touch.
   It is only for its table to be read, and it is never freed. */
static PyObject *checked(PyObject *module, PyObject *argument) {
    const PyUFuncObject *ufunc = (PyUFuncObject *)argument;
    if (!PyObject_TypeCheck(argument, &PyUFunc_Type) || ufunc->nargs > MOST_ARGUMENTS)
        return PyErr_Format(PyExc_TypeError, "cannot check %R", argument);
    PyUFuncGenericFunction *loops = calloc(ufunc->ntypes, sizeof *loops);
    void **data = calloc(ufunc->ntypes, sizeof *data);
    Inner *inners = calloc(ufunc->ntypes, sizeof *inners);
    if (!(loops && data && inners)) return PyErr_NoMemory();
    for (int number = 0; number < ufunc->ntypes; number++) {
        Inner *inner = data[number] = &inners[number];
        inner->loop = ufunc->functions[number];
        inner->data = ufunc->data ? ufunc->data[number] : NULL;
        inner->count = ufunc->nargs;
        inner->is_product = ufunc->core_enabled;
        loops[number] = inner->loop ? checked_loop : NULL;
        for (int x = 0; x < ufunc->nargs; x++) {
            PyArray_Descr *dtype = PyArray_DescrFromType(ufunc->types[number * ufunc->nargs + x]);
            if (!dtype) return NULL;
            inner->itemsizes[x] = PyDataType_ELSIZE(dtype);
            inner->alignments[x] = PyDataType_ALIGNMENT(dtype);
            Py_DECREF(dtype);
        }
    }
    PyUFuncObject *made = (PyUFuncObject *)PyUFunc_FromFuncAndData(
        loops, data, ufunc->types, 0, ufunc->nin, ufunc->nout, PyUFunc_None, ufunc->name, "", 0);
    if (made) made->ntypes = ufunc->ntypes;
    return (PyObject *)made;
}

static void *plain_malloc(void *context, size_t nbytes) { return malloc(nbytes); }
static void *plain_calloc(void *context, size_t count, size_t each) { return calloc(count, each); }
static void *plain_realloc(void *context, void *old, size_t nbytes) { return realloc(old, nbytes); }
static void plain_free(void *context, void *block, size_t nbytes) { free(block); }

static PyDataMem_Handler plain = {
    "plain", 1, {NULL, plain_malloc, plain_calloc, plain_realloc, plain_free}};

/* NumPy keeps small blocks for reuse, which would hide a use of one that has been freed. */
static PyObject *stop_caching(PyObject *module, PyObject *unused) {
    PyObject *handler = PyCapsule_New(&plain, "mem_handler", NULL);
    return handler ? PyDataMem_SetHandler(handler) : NULL;
}

static PyMethodDef methods[] = {
    {"checked", checked, METH_O}, {"stop_caching", stop_caching, METH_NOARGS}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "guards", NULL, -1, methods};

PyMODINIT_FUNC PyInit_guards(void) {
    import_array();
    import_umath();
    return PyModule_Create(&definition);
}
