"""Runs the commands of a script that it can, without the GIL, and yields the others.

It takes an op only if that has a small result, is on the CPU, and is sure to pass every check, with
operands that have not failed and are not waiting for the window. Otherwise it touches nothing, so
every error and every rare case has one implementation, which is the executor's.
"""

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from fartensor_backends.cpu.native cimport folds, joins, picks, products, selection, strips
from fartensor_backends.cpu.native.crew cimport SCRATCH_BYTES, Crew
from fartensor_backends.cpu.native.recipes cimport Recipe, find_copy
from fartensor_backends.cpu.native.selection cimport Selection, Selector
from fartensor_backends.cpu.native.strips cimport ARGUMENTS, Array, Program
from fartensor_protos.geometry cimport Geometry, broadcast, is_nested, read_shape, size_of
from fartensor_protos.words cimport BOOL, FILL, FIRST_CALL, FLOAT32, FREE, INT64, itemsize_of
from fartensor_server.engine.loop.routines cimport Cutter, Routine
from fartensor_server.engine.loop.script cimport Script, operand_length
from fartensor_server.engine.loop.slots cimport (
    BORROWED, OWNED, SLOTS, VACANT, Slot, Slots, as_ndarray, lay_out, resolve,
)
from fartensor_server.engine.loop.ways cimport (
    ELEMENTWISE, FOLD, FULL, JOIN, MIXED_OPERANDS, OPERANDS, PICK, PRODUCT, SELECTION, WAYS, ZEROS,
    Plan, Way, find_plan, learn_way,
)

from fartensor_backends.cpu.host.blas import THREADED_FROM
from fartensor_backends.cpu.kernels import linalg
from fartensor_protos.command_codec import DTYPE_NUMBERS
from fartensor_protos.commands import Fill, handle_in
from fartensor_server.engine.loop.host import INDIVISIBLE

cdef enum:
    FUSED_FROM = 1024  # Elements. Below this, whole temporaries stay in the cache anyway.
    SHARED_FROM = 1 << 18  # Bytes. A copy of a whole storage then shares its buffer.
    WITHOUT_BLAS = 8  # So much less of a product may run here, where it cannot be cancelled.

cdef int64_t SHORT_DOT = linalg.SHORT_DOT
cdef double MOST_MULTIPLICATIONS = THREADED_FROM


cdef struct Op:
    int number, count
    const Array* inputs[OPERANDS]
    const Array* target
    Slot* result
    Array views[OPERANDS + 1]
    double cells[MIXED_OPERANDS][2]
    bint has_views
    const uint64_t* end


cdef struct Block:
    void* memory
    int64_t nbytes


cdef struct Work:
    Program group  # Ops that wait for the frees which follow them.
    Program single
    Block doomed[ARGUMENTS]  # Freed, but the group has yet to read them.
    char scratch[SCRATCH_BYTES + 64]


def sift(Script script not None, host, Cutter cutter=None):
    """With no `host`, it yields every command. The caller must exhaust it or close it.

    With a `cutter`, it yields each routine first, and then its commands unless it is done.
    """
    cdef Sieve sieve = Sieve(script, host) if host is not None else None
    cdef Routine routine
    try:
        while script.at < script.end:
            if sieve is not None and sieve.may_take_next():
                with nogil:
                    sieve.advance()
                if script.at == script.end:
                    break
            if cutter is not None and cutter.is_due():
                if not cutter.find_end():
                    break
                routine = cutter.cut()
                if routine is not None:
                    if sieve is not None:
                        sieve.make_way(None)
                    yield routine
                    if routine.is_done:
                        script.at, script.scalars = routine.end, routine.scalars_end
                        continue
            command = script.take()
            if sieve is not None:
                sieve.make_way(command)
            yield command
    finally:
        if sieve is not None:
            sieve.make_way(None)


@cython.final
cdef class Sieve:
    cdef Script script
    cdef Slots slots
    cdef object host
    cdef Crew crew
    cdef Plan* plans
    cdef Work* work
    cdef char* scratch
    cdef int doomed
    cdef const unsigned char[::1] halted
    cdef int64_t large, large_bytes, fused_from
    cdef Py_ssize_t ops, kernels, fused_programs, fused_ops

    def __cinit__(self, Script script, host):
        self.script, self.host, self.slots = script, host, Slots(host)
        self.crew = <Crew?>host.crew
        self.halted, self.large, self.large_bytes = host.halted, host.large, host.large_bytes
        self.fused_from = FUSED_FROM if host.fusion else self.large_bytes
        self.plans = <Plan*>malloc(len(script.calls) * sizeof(Plan) + 1)
        self.work = <Work*>malloc(sizeof(Work))
        if not (self.plans and self.work):
            raise MemoryError
        self.scratch = self.work.scratch + -<size_t>self.work.scratch % 64
        strips.clear(&self.work.group)
        strips.clear(&self.work.single)
        for number, call in enumerate(script.calls):
            find_plan(&self.plans[<Py_ssize_t>number], call, host)

    def __dealloc__(self):
        free(self.plans)
        free(self.work)

    cdef bint may_take_next(self) noexcept:
        """Whether it is worth giving up the GIL."""
        cdef const uint64_t* words = self.script.at
        if words[0] >= FIRST_CALL:
            return self.plans[words[0] - FIRST_CALL].is_possible and not self.halted[0]
        return self.slots.known(words[1]) != NULL

    cdef int make_way(self, command) except -1:
        """Bring the session up to date, as far as a command can tell; for None, wholly."""
        if self.work.group.ops:
            with nogil:
                self.flush()
        if type(command) is tuple:
            for operand in command[2] if self.slots.count else ():
                self.slots.hand_over(handle_in(operand))
            if self.slots.count and command[0].op in INDIVISIBLE and self.host.is_large(command):
                self.slots.hand_over_all()
        elif command is None:
            self.slots.hand_over_all()
        else:
            self.slots.hand_over(command.handle if type(command) is Fill else command)
        self.slots.refund()
        if self.ops:
            self.host.count(self.ops, self.kernels, self.fused_programs, self.fused_ops)
            self.ops = self.kernels = self.fused_programs = self.fused_ops = 0
        return 0

    cdef int advance(self) except -1 nogil:
        """Up to the first command that it cannot take."""
        cdef const uint64_t* words = self.script.at
        while words < self.script.end:
            if words[0] >= FIRST_CALL:
                if self.halted[0] or not self.apply(words):
                    break
            elif words[0] == FREE and self.release(self.slots.known(words[1])):
                self.script.at += 2
            elif words[0] == FILL and self.fill(self.slots.known(words[1]), words[2], words[3]):
                self.script.at += 4
            else:
                break
            words = self.script.at
        return 0

    cdef inline bint release(self, Slot* slot) noexcept nogil:
        if slot == NULL or slot.use != OWNED:
            return False
        cdef int64_t nbytes = slot.whole.high - slot.whole.low
        if slot.block == NULL and strips.must_precede(&self.work.group, &slot.whole, True):
            self.flush()  # It reads a broadcast of the cell, which the slot's next use overwrites.
        slot.use = VACANT
        if slot.block and not strips.lets_go_of(&self.work.group, &slot.whole):
            self.work.doomed[self.doomed] = Block(slot.block, nbytes)
            self.doomed += 1
        else:
            free(slot.block)
            self.slots.credit += nbytes
        return True

    cdef bint fill(self, Slot* slot, uint64_t offset, uint64_t length) noexcept nogil:
        """An upload, into a storage that it has just made."""
        if slot == NULL or slot.use != OWNED:
            return False
        cdef uint64_t nbytes = slot.whole.high - slot.whole.low
        if offset > nbytes or length > nbytes - offset:
            return False
        if strips.must_precede(&self.work.group, &slot.whole, True):
            self.flush()
        if length:
            memcpy(slot.whole.data + offset, &self.script.bytes[self.script.data_at], length)
        self.script.data_at += length
        self.kernels += 1
        return True

    cdef void flush(self) noexcept nogil:
        cdef int ops = self.work.group.ops
        if not ops:
            return
        strips.run(&self.work.group, self.crew, self.scratch)
        self.kernels += 1
        if ops > 1:
            self.fused_programs += 1
            self.fused_ops += ops
        while self.doomed:
            self.doomed -= 1
            free(self.work.doomed[self.doomed].memory)
            self.slots.credit += self.work.doomed[self.doomed].nbytes

    cdef inline Slot* slot_for(self, uint64_t handle) except NULL nogil:
        cdef Slot* slot = self.slots.known(handle)
        return slot if slot else self.slots.learn(handle)

    cdef inline const Array* operand(
        self, Array* view, const uint64_t* words, bint writing
    ) except? NULL nogil:
        cdef Slot* slot = self.slot_for(words[0])
        if not (slot.use == OWNED or slot.use == BORROWED) or (writing and not slot.writable):
            return NULL
        if not words[1]:
            return &slot.whole
        if not resolve(view, &slot.whole, words):
            return NULL
        return view if not writing or is_nested(&view.geometry, itemsize_of(view.dtype)) else NULL

    cdef bint apply(self, const uint64_t* words) except -1 nogil:
        """Run the op at `words` and move on; or else give False."""
        cdef Op op
        op.number = words[0] - FIRST_CALL
        cdef Plan* plan = &self.plans[op.number]
        if not plan.is_possible:
            return False
        if self.slots.count + plan.count + 1 > SLOTS:
            self.flush()
            with gil:
                self.slots.hand_over_all()

        cdef const char* scalars = self.script.scalars
        cdef uint64_t dtypes = 1
        op.count, op.target, op.result, op.has_views = plan.count, NULL, NULL, False
        words += 2
        for at in range(op.count):
            if plan.scalars[at] >= 0:
                op.inputs[at] = scalar(&op.views[at], op.cells[at], scalars, plan.scalars[at])
                scalars += itemsize_of(plan.scalars[at])
                continue
            op.inputs[at] = self.operand(&op.views[at], words, False)
            if op.inputs[at] == NULL:
                return False
            if at < MIXED_OPERANDS:
                dtypes = dtypes << 4 | op.inputs[at].dtype
            elif op.inputs[at].dtype != op.inputs[0].dtype:
                return False
            op.has_views |= words[1] != 0
            words += operand_length(words)
        if plan.writes:
            op.target = self.operand(&op.views[OPERANDS], words, True)
            if op.target == NULL:
                return False
            dtypes = dtypes << 4 | op.target.dtype
            words += operand_length(words)
        else:
            op.result = self.slot_for(words[0])
            words += 1
            if op.result.use != VACANT:
                return False
        op.end = words
        if plan.is_copy and not op.has_views:
            if op.inputs[0].high - op.inputs[0].low >= SHARED_FROM:
                return False

        cdef const Way* way = self.way_for(plan, &op, dtypes)
        cdef bint done = False
        if way.method == ELEMENTWISE:
            done = self.elementwise(&way.recipe, &op, NULL)
        elif way.method == PRODUCT and are_matrices_or_vectors(op.inputs[0], op.inputs[1]):
            done = self.product(&way.recipe, &op)
        elif way.method == PRODUCT and self.stacked_product(&way.recipe, &op):
            done = True
        elif way.method == PICK and self.pick(&way.pick, &op):
            done = True
        elif way.method == SELECTION and self.select(way.selector, &op):
            done = True
        elif way.method == FOLD and self.fold(&way.fold, &op):
            done = True
        elif way.method == JOIN and self.join(&way.join, &op):
            done = True
        elif way.method == ZEROS:
            done = self.zeros(way, &op)
        elif way.method == FULL and not op.inputs[0].geometry.rank:
            done = self.elementwise(&way.recipe, &op, &way.shape)
        elif op.count and not plan.writes:
            self.let_read(&op)
            done = self.call_kernel(&op)
        if done:
            self.ops += 1
            self.script.at, self.script.scalars = words, scalars
        return done

    cdef inline const Way* way_for(self, Plan* plan, Op* op, uint64_t dtypes) except NULL nogil:
        cdef uint64_t key = dtypes << 4 | (op.inputs[0].geometry.rank if plan.has_axes else 0)
        for number in range(min(plan.learned, WAYS)):
            if plan.ways[number].key == key:
                return &plan.ways[number]
        # With a Python object among its variables, this would take the GIL at every return.
        with gil:
            return learn_way(
                plan, key, self.script.calls[op.number], op.inputs, op.target, self.host
            )

    cdef inline void let_read(self, const Op* op) noexcept nogil:
        """Before an op that does not join the group, and may overtake it."""
        for at in range(op.count if self.work.group.ops else 0):
            if strips.must_precede(&self.work.group, op.inputs[at], False):
                self.flush()

    cdef bint elementwise(self, const Recipe* recipe, Op* op, const Geometry* full) except -1 nogil:
        cdef Geometry shape
        shape.rank = 0
        if op.target or full:
            shape = op.target.geometry if op.target else full[0]
        for at in range(op.count):
            if not broadcast(&shape, &op.inputs[at].geometry, op.target != NULL):
                return False
        cdef double size = size_of(&shape)
        if size * itemsize_of(recipe.result) >= self.large_bytes:
            return False
        if size * recipe.widest >= self.large_bytes and self.begins_chain(op.end):
            return False
        if recipe.is_slow and size >= self.large:
            return False
        if op.result and not self.slots.make(op.result, &shape, recipe.result):
            return False
        cdef const Array* out = op.target if op.target else &op.result.whole
        cdef bint collides = False
        for at in range(op.count if op.target else 0):
            collides |= strips.collide(op.inputs[at], out)

        if out.size >= self.fused_from and not collides:
            if not strips.admits(&self.work.group, op.inputs, op.count, out):
                self.flush()
            strips.add(&self.work.group, recipe, op.inputs, out, op.result != NULL)
            return True
        self.let_read(op)
        if op.target and strips.must_precede(&self.work.group, out, True):
            self.flush()
        if out.size and collides:
            return self.write_apart(recipe, op)
        if out.size == 1:
            strips.run_element(recipe, op.inputs, out)
        elif out.size:
            self.run_alone(recipe, op.inputs, out)
        self.kernels += 1
        return True

    cdef inline bint begins_chain(self, const uint64_t* following) noexcept nogil:
        """Otherwise the window would only be slower for a comparison of large operands."""
        while following < self.script.end and following[0] == FREE:
            following += 2
        if following == self.script.end or following[0] < FIRST_CALL:
            return False
        return self.plans[following[0] - FIRST_CALL].is_elementwise

    cdef bint write_apart(self, const Recipe* recipe, Op* op) except -1 nogil:
        """As in NumPy, the result is as if every operand were read before any write."""
        cdef Slot apart
        cdef Recipe copy
        cdef const Array* result = &apart.whole
        if not self.slots.make(&apart, &op.target.geometry, op.target.dtype):
            return False
        find_copy(&copy, op.target.dtype)
        self.run_alone(recipe, op.inputs, result)
        self.run_alone(&copy, &result, op.target)
        self.kernels += 1
        return self.release(&apart)

    cdef inline void run_alone(
        self, const Recipe* recipe, const Array** inputs, const Array* out
    ) noexcept nogil:
        strips.add(&self.work.single, recipe, inputs, out, False)
        strips.run(&self.work.single, self.crew, self.scratch)

    cdef bint product(self, const Recipe* recipe, Op* op) except -1 nogil:
        cdef const Geometry* rows = &op.inputs[0].geometry
        cdef const Geometry* columns = &op.inputs[1].geometry
        if rows.lengths[rows.rank - 1] != columns.lengths[0]:
            return False
        cdef Geometry shape
        shape.rank, shape.lengths[0] = rows.rank + columns.rank - 2, rows.lengths[0]
        if columns.rank == 2:
            shape.lengths[shape.rank - 1] = columns.lengths[1]
        cdef int64_t copied = op.inputs[0].size + op.inputs[1].size if shape.rank == 2 else 0
        if not self.make_product(recipe, op, &shape, columns.lengths[0], copied):
            return False
        if op.result.whole.size:
            products.multiply(
                recipe, op.inputs[0], op.inputs[1], &op.result.whole, self.crew, self.scratch
            )
        return True

    cdef bint stacked_product(self, const Recipe* recipe, Op* op) except -1 nogil:
        cdef Geometry shape = op.inputs[0].geometry, columns = op.inputs[1].geometry
        if min(shape.rank, columns.rank) < 2 or not (op.inputs[0].size and op.inputs[1].size):
            return False
        cdef int64_t rows = shape.lengths[shape.rank - 2], terms = shape.lengths[shape.rank - 1]
        cdef int64_t width = columns.lengths[columns.rank - 1]
        # The backend's kernel has a quicker way for a stack of short dot products.
        if rows * width == 1 and terms <= SHORT_DOT:
            return False
        if terms != columns.lengths[columns.rank - 2]:
            return False
        shape.rank, columns.rank = shape.rank - 2, columns.rank - 2
        if not broadcast(&shape, &columns, False):
            return False
        shape.lengths[shape.rank], shape.lengths[shape.rank + 1] = rows, width
        shape.rank += 2
        cdef int64_t copied = self.crew.threads * (rows * terms + terms * width)
        if not self.make_product(recipe, op, &shape, terms, copied):
            return False
        products.multiply_stacks(recipe, op.inputs[0], op.inputs[1], &op.result.whole, self.crew)
        return True

    cdef bint make_product(
        self, const Recipe* recipe, Op* op, const Geometry* shape, double terms, int64_t copied
    ) except -1 nogil:
        """NumPy copies a matrix that does not lie as BLAS needs, which takes so many elements."""
        cdef double size = size_of(shape)
        terms *= WITHOUT_BLAS if recipe.result < FLOAT32 else 1
        if size >= self.large or size * terms >= MOST_MULTIPLICATIONS:
            return False
        cdef int64_t room = (<int64_t>size + copied) * itemsize_of(recipe.result)
        if room > self.slots.credit and not self.slots.charge(room):
            return False
        if not self.slots.make(op.result, shape, recipe.result):
            return False
        self.let_read(op)
        self.kernels += 1
        return True

    cdef bint pick(self, const picks.Pick* pick, Op* op) except -1 nogil:
        cdef Geometry shape
        if not (picks.measure(&shape, pick, op.inputs[0]) and self.make(op, &shape, INT64)):
            return False
        self.let_read(op)
        picks.run(pick, op.inputs[0], &op.result.whole, self.crew)
        self.kernels += 1
        return True

    cdef bint select(self, Selector selector, Op* op) except -1 nogil:
        cdef Selection job
        job.selector, job.inputs, job.count, job.target = selector, op.inputs, op.count, op.target
        self.let_read(op)
        if not selection.measure(&job) or job.steps * itemsize_of(job.dtype) >= self.large_bytes:
            return False
        if op.target:
            if strips.must_precede(&self.work.group, op.target, True):
                self.flush()
            if not selection.select(&job, op.target, self.crew):
                return False
        elif not self.slots.make(op.result, &job.shape, job.dtype):
            return False
        elif not selection.select(&job, &op.result.whole, self.crew):
            self.release(op.result)
            return False
        self.kernels += 1
        return True

    cdef bint fold(self, const folds.Fold* fold, Op* op) except -1 nogil:
        cdef folds.Folding job
        if not (folds.measure(&job, fold, op.inputs[0]) and self.make(op, &job.shape, job.dtype)):
            return False
        self.let_read(op)
        folds.run(&job, &op.result.whole, self.crew)
        self.kernels += 1
        return True

    cdef bint join(self, const joins.Join* join, Op* op) except -1 nogil:
        cdef Geometry shape
        cdef int dtype = op.inputs[0].dtype
        if not (joins.measure(&shape, join, op.inputs, op.count) and self.make(op, &shape, dtype)):
            return False
        self.let_read(op)
        joins.run(
            join, op.inputs, op.count, &op.result.whole, &self.work.single, self.crew, self.scratch
        )
        self.kernels += 1
        return True

    cdef inline bint make(self, Op* op, const Geometry* shape, int dtype) except -1 nogil:
        """A result, unless it is large."""
        if size_of(shape) * itemsize_of(dtype) >= self.large_bytes:
            return False
        return self.slots.make(op.result, shape, dtype)

    cdef bint zeros(self, const Way* way, Op* op) except -1 nogil:
        if not self.slots.make(op.result, &way.shape, way.recipe.result):
            return False
        memset(op.result.whole.data, 0, op.result.whole.high - op.result.whole.low)
        return True

    cdef bint call_kernel(self, Op* op) except -1 with gil:
        arrays = [as_ndarray(op.inputs[at]) for at in range(op.count)]
        tensors = [arrays[at] for at in range(op.count) if self.plans[op.number].scalars[at] < 0]
        found = self.host.kernel(self.script.calls[op.number], tensors)
        if found is None:
            return False
        kernel, (lengths, dtype, _) = found
        cdef Geometry shape
        cdef int dtype_number = DTYPE_NUMBERS[dtype]
        if not (read_shape(&shape, lengths) and self.slots.make(op.result, &shape, dtype_number)):
            return False
        try:
            room = kernel.workspace(*arrays) if kernel.workspace else 0
            if room > self.slots.credit and not self.slots.charge(room):
                raise MemoryError
            self.host.launch(kernel, (*arrays, as_ndarray(&op.result.whole)))
        except Exception:
            self.release(op.result)
            return False  # The executor will meet it again, and report it.
        self.kernels += 1
        return True


cdef inline bint are_matrices_or_vectors(const Array* a, const Array* b) noexcept nogil:
    return 0 < a.geometry.rank <= 2 and 0 < b.geometry.rank <= 2


cdef inline const Array* scalar(
    Array* view, void* cell, const char* value, int dtype
) noexcept nogil:
    memcpy(cell, value, itemsize_of(dtype))
    if dtype == BOOL:
        (<char*>cell)[0] = value[0] != 0
    view.geometry.rank = 0
    lay_out(view, <char*>cell, dtype)
    return view
