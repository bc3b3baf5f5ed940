# Repeats what a pure function has recorded before for arguments like these, with no Python.
# `_core.rehearsal` finds out what that is.

cdef extern from "Python.h":
    object PyMethod_New(object, object)

cdef enum:
    KEY_WORDS = 256
    KEY_TENSORS = 16
    KEY_ITEMS = 16  # Of one tuple or list.
    KEY_DEPTH = 3
    SIGHTING_BITS = 10
    PATIENCE = 16  # So many calls alike run as they are, since a rehearsal costs as much.

cdef object DTYPE = np.dtype, NUMPY_FLOAT = np.float64
cdef uint64_t repeaters = 0


cdef struct Key:
    # All that a pure function can know of its arguments, but where each tensor starts.
    int length, tensors
    bint has_aliases
    uint64_t words[KEY_WORDS]
    int64_t offsets[KEY_TENSORS]


cdef struct Sighting:
    Py_hash_t key
    int count


cdef Sighting sightings[1 << SIGHTING_BITS]


@cython.auto_pickle(False)
cdef class Repeater:
    """Calls a function, unless there is a quicker way to the same commands and results."""

    cdef object function, rehearse, find_device, of_numbers
    cdef Op op
    cdef uint64_t serial, site
    cdef int operands

    def __init__(self, function, rehearse, uint64_t site, find_device, op, of_numbers):
        """See `rehearsal.templated`."""
        global repeaters
        self.function, self.rehearse, self.site = function, rehearse, site
        self.find_device, self.of_numbers = find_device, of_numbers
        self.op, self.operands = OPS.get(op), 2 if of_numbers is None else of_numbers.nin
        self.serial = repeaters = repeaters + 1

    def __call__(self, *args, **kwargs):
        if not kwargs and (self.op is not None or self.of_numbers is not None):
            result = self.at_once(args)
            if result is not None:
                return result
        cdef Key key
        cdef list tensors = []
        if not read_arguments(&key, tensors, self.serial, args, kwargs):
            return self.function(*args, **kwargs)
        device = (<TensorData>tensors[0])._device if tensors else None
        if self.find_device is not None or "device" in kwargs:
            # What is made may go to the current device, which a rehearsal takes for the tensors'.
            current = None if self.find_device is None else self.find_device()
            device = current if device is None or device is current else None
        cdef Forms forms = None if device is None else forms_of(device)
        if forms is None or forms.tape.site:
            return self.function(*args, **kwargs)
        cdef list storages = [behind(x).storage for x in tensors]
        cdef bytes words = (<char*>key.words)[: key.length * sizeof(uint64_t)]
        cdef Template template = forms.templates.get(words)
        if template is None and has_come_often(words):
            template = self.rehearse(device, args, kwargs)
            if len(forms.templates) >= CACHE_ENTRIES:
                forms.templates.clear()
            forms.templates[words] = template
        if template is None or template.steps is None or (template.writes and key.has_aliases):
            return self.function(*args, **kwargs)
        return template.repeat(&key, tensors, storages, device, forms, self.site)

    cdef object at_once(self, tuple args):
        """The way of an operator, which suits any shapes and numbers."""
        cdef PyObject** items = PySequence_Fast_ITEMS(args)
        if len(args) == self.operands and self.of_numbers is not None:
            for x in args:
                if type(x) is TensorData or kind_of(x) < 0:
                    break
            else:
                return self.of_numbers(*args)
        if self.op is None or (self.op is POW and len(args) > 1 and type(args[1]) is int):
            return None
        if self.op is MATMUL:
            return product(args[0], args[1], self.site) if len(args) == 2 else None
        if len(args) == self.operands:
            return elementwise(self.op, items, self.operands, None, NULL, False, self.site)
        if len(args) == self.operands + 1 and type(args[self.operands]) is TensorData:
            return write(self.op, items, self.operands, args[self.operands], self.site)
        return None


@cython.auto_pickle(False)
cdef class Binder(Repeater):
    """As one of Python's does, it becomes a method as a class's attribute."""

    def __get__(self, instance, owner):
        return self if instance is None else PyMethod_New(self, instance)


cdef bint has_come_often(bytes key) except -1:
    cdef Py_hash_t number = hash(key)
    cdef Sighting* seen = &sightings[number & (1 << SIGHTING_BITS) - 1]
    seen.key, seen.count = number, seen.count + 1 if seen.key == number else 1
    return seen.count > PATIENCE


cdef bint read_arguments(Key* key, list tensors, uint64_t first, tuple args, dict kwargs) except -1:
    key.length, key.tensors, key.has_aliases, key.words[0] = 1, 0, False, first
    if not read_argument(key, tensors, args, 0):
        return False
    for name, value in kwargs.items():
        if not (read_argument(key, tensors, name, 1) and read_argument(key, tensors, value, 1)):
            return False
    return True


cdef bint read_argument(Key* key, list tensors, x, int depth) except -1:
    """A template keeps its arguments alive, so an immutable one can be known by its address."""
    cdef Py_ssize_t integer = 0
    cdef double real
    if key.length + 2 + 2 * RANK > KEY_WORDS:
        return False
    kind = type(x)
    if kind is TensorData:
        return read_tensor(key, tensors, <TensorData>x)
    cdef uint64_t* words = &key.words[key.length]
    words[0] = <uint64_t><PyObject*>kind
    key.length += 2
    if kind is tuple or kind is list:
        words[1] = len(x)
        if words[1] > KEY_ITEMS or depth == KEY_DEPTH:
            return False
        for item in x:
            if not read_argument(key, tensors, item, depth + 1):
                return False
    elif read_integer(<PyObject*>x, &integer):
        words[1] = integer
    elif kind is float or kind is NUMPY_FLOAT:
        real = PyFloat_AS_DOUBLE(<PyObject*>x)
        memcpy(&words[1], &real, sizeof(real))
    elif x is None or x is Ellipsis or kind is bool or kind is str or is_dtype(x):
        words[1] = <uint64_t><PyObject*>x
    elif kind is slice:
        words[1] = 0
        return read_argument(key, tensors, (x.start, x.stop, x.step), depth)
    elif kind in NUMPY_INTEGERS:
        words[1] = x.__index__() & 0xFFFFFFFFFFFFFFFF
    else:
        return False
    return True


cdef inline bint is_dtype(x) except -1:
    return x in SCALAR_KINDS if type(x) is type else isinstance(x, DTYPE) and x.isbuiltin == 1


cdef bint read_tensor(Key* key, list tensors, TensorData given) except -1:
    cdef TensorData other, x = behind(given)
    if x.indexed_at and not x.storage.known(x.geometry.offset):
        copy_element(x)
    if key.tensors == KEY_TENSORS or not is_ordinary(x) or x.storage.origin is not None:
        return False
    # The general way computes with a value that is known, and an empty view is not at an offset.
    if is_empty(&x.geometry) or (not x.geometry.rank and x.storage.known(x.geometry.offset)):
        return False
    for other in tensors:
        if other.forms is not x.forms or not have_one_length(other, given):
            return False
        key.has_aliases |= behind(other).storage is x.storage
    cdef uint64_t* words = &key.words[key.length]
    words[0] = 1 + 2 * (x.dtype_number + DTYPE_COUNT * x.geometry.rank)  # No address is odd.
    words[1] = (
        x.whole | x.scalar << 1 | x.read_only << 2 | x.storage.unlike_numpy << 3 | (x is given) << 4
    )
    for axis in range(x.geometry.rank):
        words[2 + 2 * axis] = x.geometry.lengths[axis]
        words[3 + 2 * axis] = x.geometry.strides[axis]
    key.offsets[key.tensors] = x.geometry.offset
    key.length += 2 + 2 * x.geometry.rank
    key.tensors += 1
    tensors.append(given)
    return True


@cython.final
cdef class Step:
    """One command. Storages go by their places: first the arguments', then those that it makes."""

    cdef Form form  # None for an upload or a free.
    cdef bytes data  # An op's scalars, or an upload. None for a free.
    cdef int place  # Of what it writes, fills or frees; or -1.
    # For each, a place, a count, and so many words of its view. A result has none.
    cdef int64_t[::1] operands

    def __init__(self, call, data, int place, operands):
        self.data, self.place, self.operands = data, place, operands
        if call is not None:
            self.form = Form()
            self.form.call = call

    cdef int record(self, const Key* key, list storages, Tape tape, uint64_t site) except -1:
        cdef Storage target = storages[self.place] if self.place >= 0 else None
        cdef const int64_t* words = &self.operands[0]
        cdef const int64_t* end = words + self.operands.shape[0]
        while words < end:
            if not words[1]:
                storages[words[0]] = new_storage(tape)
            words += 2 + words[1]
        if target is not None and tape.copy_elements:
            copy_elements_of(target)

        words = &self.operands[0]
        cdef unsigned char* at = begin_op(tape, self.form, end - words, len(self.data), site)
        while words < end:
            at = write_word(at, (<Storage>storages[words[0]]).handle)
            for number in range(words[1]):
                moved = key.offsets[words[0]] if number == 1 and words[0] < key.tensors else 0
                at = write_word(at, words[2 + number] + moved)
            words += 2 + words[1]
        end_op(tape, at, <char*>self.data, len(self.data))
        if target is not None:
            target.version += 1
            target.epoch = 0
        return tape.finish()


@cython.final
cdef class Result:
    cdef int place
    cdef TensorData like  # What the rehearsal gave. None for an argument itself.
    cdef bint is_open, is_owner
    cdef int64_t moved_by
    cdef bytes known

    def __init__(self, int place, like=None, bint is_open=False, moved_by=0, known=None):
        self.place, self.like, self.is_open = place, like, is_open
        self.moved_by, self.known = moved_by, known
        if like is not None and self.like._family is not None and self.like._family.owner:
            self.is_owner = self.like._family.owner() is like

    cdef TensorData make(self, const Key* key, list tensors, list storages, device, Forms forms):
        cdef TensorData source, like = self.like
        if like is None:
            return tensors[self.place]
        cdef TensorData x = allocate()
        x._device, x.forms, x.storage = device, forms, storages[self.place]
        x.dtype_number, x.geometry, x.spec = like.dtype_number, like.geometry, like.spec
        x.whole, x.writable, x.read_only = like.whole, like.writable, like.read_only
        x.scalar = like.scalar
        if self.place < key.tensors:
            source = tensors[self.place]
            if source._family is None:
                start_family(source)
            x._family, x.geometry.offset = source._family, key.offsets[self.place] + self.moved_by
            return x
        x.storage.nbytes, x.storage.unlike_numpy = like.storage.nbytes, like.storage.unlike_numpy
        if like._family is not None:
            x._family = Family(like._family.spec)
            x._family.owner = PyWeakref_NewRef(x, None) if self.is_owner else None
        if self.known is not None:
            x.storage.remember(self.known, forms.tape.epoch)
        elif x.scalar:
            x.storage.wish_as_scalar()
        for source in tensors if self.is_open else []:
            if source._selection is not None:
                return unsettled(x, source._selection.count)
        return x


@cython.final
cdef class Template:
    cdef list steps  # None if the function has to run.
    cdef list results, vacancies
    cdef object container, kept
    cdef bint writes, is_large

    def __init__(
        self, kept, steps=None, results=(), container=None, made=0, writes=False, is_large=False
    ):
        self.kept, self.steps, self.results, self.container = kept, steps, list(results), container
        self.vacancies, self.writes, self.is_large = [None] * made, writes, is_large

    cdef object repeat(
        self, const Key* key, list tensors, list storages, device, Forms forms, uint64_t function
    ):
        cdef Tape tape = forms.tape
        cdef Step step
        cdef uint64_t site = tape.site_of_caller(function) if self.steps else 0
        if self.is_large:
            tape.catch_up()  # It may need the memory that elements keep.
        elif not self.steps and self.results and (<Result>self.results[0]).like is not None:
            tape.spend(1)
        storages += self.vacancies
        for step in self.steps:
            if step.form is not None:
                step.record(key, storages, tape, site)
            elif step.data is None:
                storages[step.place] = None
            else:
                device._link.put_data((<Storage>storages[step.place]).handle, 0, step.data)
        if self.container is not None:
            return self.container(
                [(<Result>x).make(key, tensors, storages, device, forms) for x in self.results]
            )
        if self.results:
            return (<Result>self.results[0]).make(key, tensors, storages, device, forms)
        return None
