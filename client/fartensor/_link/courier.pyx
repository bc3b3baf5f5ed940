"""A stream over a local socket, on which the user's own threads send, and read what they wait for.

A hand-over to another thread takes longer than a small op does. But Ctrl-C or a finalizer may come
between any two calls of Python code in a user's thread. Neither does in compiled code, which is
why this is compiled: a batch leaves the tape, enters the backlog and is queued in one step.
Whatever would block, and any reply that nobody is waiting for, is left to the link's own thread.
"""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident

from fartensor._link.compiled_tape cimport Tape

import os
import select
import socket
from collections import deque
from itertools import islice

from fartensor._link.backlog import Sent
from fartensor_protos import local
from fartensor_protos.commands import Code

cdef enum:
    PIECES_AT_ONCE = 64
    PEEKED_BYTES = 1 << 16

cdef Py_ssize_t HEAD = local.LENGTH.size
cdef object PEEK = int(socket.MSG_PEEK)


@cython.final
cdef class Courier:
    cdef object connection, twin, events, arrivals, unsent, process
    cdef object backlog, encode, deliver, note_sent
    cdef Tape tape
    cdef bint is_open, is_writing
    cdef unsigned long reader  # The thread that alone may read. The GIL guards it.

    def __init__(self, connection, Tape tape, backlog, again, encode, deliver, note_sent):
        """`encode` gives a `Sent` in pieces. `deliver` takes a serialized reply."""
        self.connection, self.tape, self.backlog = connection, tape, backlog
        self.encode, self.deliver, self.note_sent = encode, deliver, note_sent
        self.process = os.getpid()
        self.unsent = deque([piece for sent in again for piece in local.framed(encode(sent))])
        # With a descriptor for each direction, no thread has to know what another waits for.
        self.twin, self.events = connection.dup(), select.epoll()
        self.twin.setblocking(True)  # Which it shares, whatever `setdefaulttimeout` says.
        self.events.register(connection, select.EPOLLIN)
        self.events.register(self.twin, select.EPOLLOUT | select.EPOLLONESHOT)
        self.arrivals = local.watch(connection)
        self.is_open = True

    def __del__(self):
        self.close()  # Only now can no thread be about to use a descriptor.

    cdef close(self):
        for each in (self.connection, self.twin, self.events):
            if each is not None:
                each.close()

    def hang_up(self):
        """A forked child only lets go of what is its parent's."""
        self.is_open = False
        if os.getpid() == self.process:
            self.connection.shutdown(socket.SHUT_RDWR)
        else:
            self.close()

    @property
    def is_ahead(self):
        """Whether the server has yet to take up a batch."""
        return bool(self.unsent) or local.has_unread(self.connection)

    def wake(self):
        """Have `attend` return, once the socket has room. It is safe in a finalizer."""
        if self.is_open:
            self.events.modify(self.twin, select.EPOLLOUT | select.EPOLLONESHOT)

    def dispatch(self):
        """Send the batches that have been cut, as far as that needs no wait."""
        backlog = self.backlog
        while self.is_open and self.tape.ended:
            batch = self.tape.ended[0]
            opcodes, words, scalars, data, ticket = batch
            sent = Sent(backlog.last + 1, Code(list(opcodes), words, scalars, data), ticket)
            pieces = local.framed(self.encode(sent))
            # Unless another thread, or a finalizer, has come between.
            if self.is_open and self.tape.ended and self.tape.ended[0] is batch:
                self.tape.ended.popleft()
                backlog.last = sent.sequence
                backlog.batches.append(sent)
                if ticket is not None:
                    backlog.asked[ticket.request.id] = sent.sequence
                self.unsent.extend(pieces)
        if self.unsent and not self.is_writing:
            self.note_sent(self.write())

    cdef Py_ssize_t write(self) except -1:
        cdef Py_ssize_t count, total = 0
        unsent = self.unsent
        self.is_writing = True
        try:
            while self.is_open and unsent:
                count = self.connection.sendmsg(islice(unsent, PIECES_AT_ONCE), (), local.AT_ONCE)
                total += count
                while unsent and count >= len(unsent[0]):
                    count -= len(unsent.popleft())
                if count:
                    unsent[0] = memoryview(unsent[0])[count:]
        except BlockingIOError:
            pass
        except OSError:
            self.hang_up()
        finally:
            self.is_writing = False
            if unsent:
                self.wake()
        return total

    def receive_for(self, ticket, double seconds):
        """Deliver the next reply, if it comes within that time, is small, and is this ticket's."""
        cdef unsigned long thread = PyThread_get_thread_ident()
        if self.reader == thread:  # A signal's handler is waiting too, within this thread's wait.
            self.stop_reading()
            return
        if self.reader or not self.is_open or ticket.outcome is not None:
            return
        self.reader = thread
        try:
            self.events.modify(self.connection, 0)
            arrivals = local.watch(self.connection)  # An interrupted wait may be using the last.
            if local.await_message(arrivals, seconds) and self.reader == thread:
                self.deliver_whole(ticket)
        except ConnectionError:
            pass  # The link's thread will find that too.
        finally:
            if self.reader == thread:
                self.stop_reading()

    cdef stop_reading(self):
        self.events.modify(self.connection, select.EPOLLIN)
        self.reader = 0

    cdef deliver_whole(self, ticket):
        asked = self.backlog.asked
        if not (asked and next(iter(asked)) == ticket.request.id):
            return
        cdef bytes seen = self.connection.recv(PEEKED_BYTES, PEEK)
        if len(seen) < HEAD or len(seen) < (end := HEAD + local.LENGTH.unpack_from(seen)[0]):
            return
        wire = self.connection.recv(end)[HEAD:]
        try:
            self.deliver(wire)
        except BaseException:  # An interrupt. It ends the wait, but the accounts must be right.
            ticket.abandon()
            self.deliver(wire)
            raise

    def attend(self, seconds):
        """For the link's thread: wait until it is needed, and deliver a reply if one has come.

        Gives whether it was needed in time. Raises `OSError` when the stream has ended.
        """
        if not self.events.poll(seconds):
            return False
        if not self.reader:
            self.reader = PyThread_get_thread_ident()
            try:
                if self.arrivals.poll(0):
                    self.deliver(local.receive(self.connection))
            finally:
                self.reader = 0
        return True
