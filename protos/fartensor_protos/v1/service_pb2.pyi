from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class OpenRequest(_message.Message):
    __slots__ = ("protocol", "version", "session", "place")
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    protocol: int
    version: str
    session: str
    place: bytes
    def __init__(self, protocol: _Optional[int] = ..., version: _Optional[str] = ..., session: _Optional[str] = ..., place: _Optional[bytes] = ...) -> None: ...

class OpenReply(_message.Message):
    __slots__ = ("session", "version", "devices", "missing", "user", "acknowledged", "cancels_ended", "busy", "local")
    class MissingEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class Local(_message.Message):
        __slots__ = ("name", "key", "answer")
        NAME_FIELD_NUMBER: _ClassVar[int]
        KEY_FIELD_NUMBER: _ClassVar[int]
        ANSWER_FIELD_NUMBER: _ClassVar[int]
        name: str
        key: bytes
        answer: bytes
        def __init__(self, name: _Optional[str] = ..., key: _Optional[bytes] = ..., answer: _Optional[bytes] = ...) -> None: ...
    SESSION_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    ACKNOWLEDGED_FIELD_NUMBER: _ClassVar[int]
    CANCELS_ENDED_FIELD_NUMBER: _ClassVar[int]
    BUSY_FIELD_NUMBER: _ClassVar[int]
    LOCAL_FIELD_NUMBER: _ClassVar[int]
    session: str
    version: str
    devices: _containers.RepeatedCompositeFieldContainer[Device]
    missing: _containers.ScalarMap[str, str]
    user: str
    acknowledged: int
    cancels_ended: int
    busy: bool
    local: OpenReply.Local
    def __init__(self, session: _Optional[str] = ..., version: _Optional[str] = ..., devices: _Optional[_Iterable[_Union[Device, _Mapping]]] = ..., missing: _Optional[_Mapping[str, str]] = ..., user: _Optional[str] = ..., acknowledged: _Optional[int] = ..., cancels_ended: _Optional[int] = ..., busy: bool = ..., local: _Optional[_Union[OpenReply.Local, _Mapping]] = ...) -> None: ...

class Device(_message.Message):
    __slots__ = ("name", "description", "memory_limit", "dtypes", "ops", "memory_total")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    MEMORY_LIMIT_FIELD_NUMBER: _ClassVar[int]
    DTYPES_FIELD_NUMBER: _ClassVar[int]
    OPS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_TOTAL_FIELD_NUMBER: _ClassVar[int]
    name: str
    description: str
    memory_limit: int
    dtypes: _containers.RepeatedScalarFieldContainer[str]
    ops: _containers.RepeatedScalarFieldContainer[str]
    memory_total: int
    def __init__(self, name: _Optional[str] = ..., description: _Optional[str] = ..., memory_limit: _Optional[int] = ..., dtypes: _Optional[_Iterable[str]] = ..., ops: _Optional[_Iterable[str]] = ..., memory_total: _Optional[int] = ...) -> None: ...

class CancelRequest(_message.Message):
    __slots__ = ("session", "number", "requests")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    session: str
    number: int
    requests: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, session: _Optional[str] = ..., number: _Optional[int] = ..., requests: _Optional[_Iterable[int]] = ...) -> None: ...

class CancelReply(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class CloseRequest(_message.Message):
    __slots__ = ("session",)
    SESSION_FIELD_NUMBER: _ClassVar[int]
    session: str
    def __init__(self, session: _Optional[str] = ...) -> None: ...

class CloseReply(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Batch(_message.Message):
    __slots__ = ("data", "sequence", "calls", "code", "scalars", "request", "confirmed", "piece")
    class Piece(_message.Message):
        __slots__ = ("offset", "total")
        OFFSET_FIELD_NUMBER: _ClassVar[int]
        TOTAL_FIELD_NUMBER: _ClassVar[int]
        offset: int
        total: int
        def __init__(self, offset: _Optional[int] = ..., total: _Optional[int] = ...) -> None: ...
    DATA_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    SCALARS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    CONFIRMED_FIELD_NUMBER: _ClassVar[int]
    PIECE_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    sequence: int
    calls: _containers.RepeatedScalarFieldContainer[bytes]
    code: bytes
    scalars: bytes
    request: Request
    confirmed: int
    piece: Batch.Piece
    def __init__(self, data: _Optional[bytes] = ..., sequence: _Optional[int] = ..., calls: _Optional[_Iterable[bytes]] = ..., code: _Optional[bytes] = ..., scalars: _Optional[bytes] = ..., request: _Optional[_Union[Request, _Mapping]] = ..., confirmed: _Optional[int] = ..., piece: _Optional[_Union[Batch.Piece, _Mapping]] = ...) -> None: ...

class Words(_message.Message):
    __slots__ = ("words",)
    WORDS_FIELD_NUMBER: _ClassVar[int]
    words: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, words: _Optional[_Iterable[int]] = ...) -> None: ...

class Call(_message.Message):
    __slots__ = ("op", "device", "tensors", "scalars", "params", "writes", "results")
    class Scalar(_message.Message):
        __slots__ = ("position", "dtype")
        POSITION_FIELD_NUMBER: _ClassVar[int]
        DTYPE_FIELD_NUMBER: _ClassVar[int]
        position: int
        dtype: str
        def __init__(self, position: _Optional[int] = ..., dtype: _Optional[str] = ...) -> None: ...
    class Param(_message.Message):
        __slots__ = ("name", "value")
        NAME_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        name: str
        value: Value
        def __init__(self, name: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...
    OP_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    SCALARS_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    op: str
    device: str
    tensors: int
    scalars: _containers.RepeatedCompositeFieldContainer[Call.Scalar]
    params: _containers.RepeatedCompositeFieldContainer[Call.Param]
    writes: bool
    results: int
    def __init__(self, op: _Optional[str] = ..., device: _Optional[str] = ..., tensors: _Optional[int] = ..., scalars: _Optional[_Iterable[_Union[Call.Scalar, _Mapping]]] = ..., params: _Optional[_Iterable[_Union[Call.Param, _Mapping]]] = ..., writes: bool = ..., results: _Optional[int] = ...) -> None: ...

class Value(_message.Message):
    __slots__ = ("flag", "integer", "real", "text", "tuple")
    class Tuple(_message.Message):
        __slots__ = ("items",)
        ITEMS_FIELD_NUMBER: _ClassVar[int]
        items: _containers.RepeatedCompositeFieldContainer[Value]
        def __init__(self, items: _Optional[_Iterable[_Union[Value, _Mapping]]] = ...) -> None: ...
    FLAG_FIELD_NUMBER: _ClassVar[int]
    INTEGER_FIELD_NUMBER: _ClassVar[int]
    REAL_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    TUPLE_FIELD_NUMBER: _ClassVar[int]
    flag: bool
    integer: int
    real: float
    text: str
    tuple: Value.Tuple
    def __init__(self, flag: bool = ..., integer: _Optional[int] = ..., real: _Optional[float] = ..., text: _Optional[str] = ..., tuple: _Optional[_Union[Value.Tuple, _Mapping]] = ...) -> None: ...

class Request(_message.Message):
    __slots__ = ("id", "read", "check", "sync", "stats", "status", "untold", "begin_writes", "end_writes", "end_cancel", "end_session", "profile", "put", "get", "describe", "delete", "list", "share", "unshare", "readers", "update", "load", "rows", "record", "define", "submit", "end_recording", "signature", "call", "jobs", "cancel_job", "delete_job", "open", "read_part", "listdir", "of_functions")
    class Several(_message.Message):
        __slots__ = ("items",)
        ITEMS_FIELD_NUMBER: _ClassVar[int]
        items: _containers.RepeatedCompositeFieldContainer[Request.Named]
        def __init__(self, items: _Optional[_Iterable[_Union[Request.Named, _Mapping]]] = ...) -> None: ...
    class Load(_message.Message):
        __slots__ = ("prefix", "handles")
        PREFIX_FIELD_NUMBER: _ClassVar[int]
        HANDLES_FIELD_NUMBER: _ClassVar[int]
        prefix: str
        handles: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, prefix: _Optional[str] = ..., handles: _Optional[_Iterable[int]] = ...) -> None: ...
    class Rows(_message.Message):
        __slots__ = ("values", "append", "runs")
        VALUES_FIELD_NUMBER: _ClassVar[int]
        APPEND_FIELD_NUMBER: _ClassVar[int]
        RUNS_FIELD_NUMBER: _ClassVar[int]
        values: Request.Named
        append: bool
        runs: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, values: _Optional[_Union[Request.Named, _Mapping]] = ..., append: bool = ..., runs: _Optional[_Iterable[int]] = ...) -> None: ...
    class Recorded(_message.Message):
        __slots__ = ("name", "outputs", "structure", "repeat")
        NAME_FIELD_NUMBER: _ClassVar[int]
        OUTPUTS_FIELD_NUMBER: _ClassVar[int]
        STRUCTURE_FIELD_NUMBER: _ClassVar[int]
        REPEAT_FIELD_NUMBER: _ClassVar[int]
        name: str
        outputs: _containers.RepeatedCompositeFieldContainer[Request.Named]
        structure: str
        repeat: int
        def __init__(self, name: _Optional[str] = ..., outputs: _Optional[_Iterable[_Union[Request.Named, _Mapping]]] = ..., structure: _Optional[str] = ..., repeat: _Optional[int] = ...) -> None: ...
    class Invocation(_message.Message):
        __slots__ = ("name", "arguments", "results")
        NAME_FIELD_NUMBER: _ClassVar[int]
        ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
        RESULTS_FIELD_NUMBER: _ClassVar[int]
        name: str
        arguments: _containers.RepeatedCompositeFieldContainer[Request.Named]
        results: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, name: _Optional[str] = ..., arguments: _Optional[_Iterable[_Union[Request.Named, _Mapping]]] = ..., results: _Optional[_Iterable[int]] = ...) -> None: ...
    class Mounted(_message.Message):
        __slots__ = ("path", "key", "options", "handle", "device", "expected", "box")
        PATH_FIELD_NUMBER: _ClassVar[int]
        KEY_FIELD_NUMBER: _ClassVar[int]
        OPTIONS_FIELD_NUMBER: _ClassVar[int]
        HANDLE_FIELD_NUMBER: _ClassVar[int]
        DEVICE_FIELD_NUMBER: _ClassVar[int]
        EXPECTED_FIELD_NUMBER: _ClassVar[int]
        BOX_FIELD_NUMBER: _ClassVar[int]
        path: str
        key: str
        options: str
        handle: int
        device: str
        expected: Stored
        box: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, path: _Optional[str] = ..., key: _Optional[str] = ..., options: _Optional[str] = ..., handle: _Optional[int] = ..., device: _Optional[str] = ..., expected: _Optional[_Union[Stored, _Mapping]] = ..., box: _Optional[_Iterable[int]] = ...) -> None: ...
    class Writes(_message.Message):
        __slots__ = ("operands", "targets")
        OPERANDS_FIELD_NUMBER: _ClassVar[int]
        TARGETS_FIELD_NUMBER: _ClassVar[int]
        operands: _containers.RepeatedScalarFieldContainer[int]
        targets: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, operands: _Optional[_Iterable[int]] = ..., targets: _Optional[_Iterable[int]] = ...) -> None: ...
    class Grant(_message.Message):
        __slots__ = ("name", "user")
        NAME_FIELD_NUMBER: _ClassVar[int]
        USER_FIELD_NUMBER: _ClassVar[int]
        name: str
        user: str
        def __init__(self, name: _Optional[str] = ..., user: _Optional[str] = ...) -> None: ...
    class Named(_message.Message):
        __slots__ = ("name", "handle", "view")
        NAME_FIELD_NUMBER: _ClassVar[int]
        HANDLE_FIELD_NUMBER: _ClassVar[int]
        VIEW_FIELD_NUMBER: _ClassVar[int]
        name: str
        handle: int
        view: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, name: _Optional[str] = ..., handle: _Optional[int] = ..., view: _Optional[_Iterable[int]] = ...) -> None: ...
    class Page(_message.Message):
        __slots__ = ("after", "prefix", "limit", "shared")
        AFTER_FIELD_NUMBER: _ClassVar[int]
        PREFIX_FIELD_NUMBER: _ClassVar[int]
        LIMIT_FIELD_NUMBER: _ClassVar[int]
        SHARED_FIELD_NUMBER: _ClassVar[int]
        after: str
        prefix: str
        limit: int
        shared: bool
        def __init__(self, after: _Optional[str] = ..., prefix: _Optional[str] = ..., limit: _Optional[int] = ..., shared: bool = ...) -> None: ...
    class Read(_message.Message):
        __slots__ = ("handle", "peek", "offset", "view", "wishes")
        HANDLE_FIELD_NUMBER: _ClassVar[int]
        PEEK_FIELD_NUMBER: _ClassVar[int]
        OFFSET_FIELD_NUMBER: _ClassVar[int]
        VIEW_FIELD_NUMBER: _ClassVar[int]
        WISHES_FIELD_NUMBER: _ClassVar[int]
        handle: int
        peek: bool
        offset: int
        view: _containers.RepeatedScalarFieldContainer[int]
        wishes: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, handle: _Optional[int] = ..., peek: bool = ..., offset: _Optional[int] = ..., view: _Optional[_Iterable[int]] = ..., wishes: _Optional[_Iterable[int]] = ...) -> None: ...
    class Empty(_message.Message):
        __slots__ = ()
        def __init__(self) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    READ_FIELD_NUMBER: _ClassVar[int]
    CHECK_FIELD_NUMBER: _ClassVar[int]
    SYNC_FIELD_NUMBER: _ClassVar[int]
    STATS_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    UNTOLD_FIELD_NUMBER: _ClassVar[int]
    BEGIN_WRITES_FIELD_NUMBER: _ClassVar[int]
    END_WRITES_FIELD_NUMBER: _ClassVar[int]
    END_CANCEL_FIELD_NUMBER: _ClassVar[int]
    END_SESSION_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    PUT_FIELD_NUMBER: _ClassVar[int]
    GET_FIELD_NUMBER: _ClassVar[int]
    DESCRIBE_FIELD_NUMBER: _ClassVar[int]
    DELETE_FIELD_NUMBER: _ClassVar[int]
    LIST_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    UNSHARE_FIELD_NUMBER: _ClassVar[int]
    READERS_FIELD_NUMBER: _ClassVar[int]
    UPDATE_FIELD_NUMBER: _ClassVar[int]
    LOAD_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    DEFINE_FIELD_NUMBER: _ClassVar[int]
    SUBMIT_FIELD_NUMBER: _ClassVar[int]
    END_RECORDING_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    CANCEL_JOB_FIELD_NUMBER: _ClassVar[int]
    DELETE_JOB_FIELD_NUMBER: _ClassVar[int]
    OPEN_FIELD_NUMBER: _ClassVar[int]
    READ_PART_FIELD_NUMBER: _ClassVar[int]
    LISTDIR_FIELD_NUMBER: _ClassVar[int]
    OF_FUNCTIONS_FIELD_NUMBER: _ClassVar[int]
    id: int
    read: Request.Read
    check: int
    sync: Request.Empty
    stats: Request.Empty
    status: Request.Empty
    untold: Request.Empty
    begin_writes: Request.Writes
    end_writes: Request.Empty
    end_cancel: int
    end_session: int
    profile: bool
    put: Request.Named
    get: Request.Named
    describe: str
    delete: str
    list: Request.Page
    share: Request.Grant
    unshare: Request.Grant
    readers: str
    update: Request.Several
    load: Request.Load
    rows: Request.Rows
    record: Request.Several
    define: Request.Recorded
    submit: Request.Recorded
    end_recording: Request.Empty
    signature: str
    call: Request.Invocation
    jobs: str
    cancel_job: str
    delete_job: str
    open: Request.Mounted
    read_part: Request.Mounted
    listdir: str
    of_functions: bool
    def __init__(self, id: _Optional[int] = ..., read: _Optional[_Union[Request.Read, _Mapping]] = ..., check: _Optional[int] = ..., sync: _Optional[_Union[Request.Empty, _Mapping]] = ..., stats: _Optional[_Union[Request.Empty, _Mapping]] = ..., status: _Optional[_Union[Request.Empty, _Mapping]] = ..., untold: _Optional[_Union[Request.Empty, _Mapping]] = ..., begin_writes: _Optional[_Union[Request.Writes, _Mapping]] = ..., end_writes: _Optional[_Union[Request.Empty, _Mapping]] = ..., end_cancel: _Optional[int] = ..., end_session: _Optional[int] = ..., profile: bool = ..., put: _Optional[_Union[Request.Named, _Mapping]] = ..., get: _Optional[_Union[Request.Named, _Mapping]] = ..., describe: _Optional[str] = ..., delete: _Optional[str] = ..., list: _Optional[_Union[Request.Page, _Mapping]] = ..., share: _Optional[_Union[Request.Grant, _Mapping]] = ..., unshare: _Optional[_Union[Request.Grant, _Mapping]] = ..., readers: _Optional[str] = ..., update: _Optional[_Union[Request.Several, _Mapping]] = ..., load: _Optional[_Union[Request.Load, _Mapping]] = ..., rows: _Optional[_Union[Request.Rows, _Mapping]] = ..., record: _Optional[_Union[Request.Several, _Mapping]] = ..., define: _Optional[_Union[Request.Recorded, _Mapping]] = ..., submit: _Optional[_Union[Request.Recorded, _Mapping]] = ..., end_recording: _Optional[_Union[Request.Empty, _Mapping]] = ..., signature: _Optional[str] = ..., call: _Optional[_Union[Request.Invocation, _Mapping]] = ..., jobs: _Optional[str] = ..., cancel_job: _Optional[str] = ..., delete_job: _Optional[str] = ..., open: _Optional[_Union[Request.Mounted, _Mapping]] = ..., read_part: _Optional[_Union[Request.Mounted, _Mapping]] = ..., listdir: _Optional[str] = ..., of_functions: bool = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ("data", "request", "acknowledged", "more", "error", "stats", "status", "stored", "remaining", "readers", "timings", "untold", "granted", "signature", "jobs", "entries", "report")
    DATA_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    ACKNOWLEDGED_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    STATS_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    STORED_FIELD_NUMBER: _ClassVar[int]
    REMAINING_FIELD_NUMBER: _ClassVar[int]
    READERS_FIELD_NUMBER: _ClassVar[int]
    TIMINGS_FIELD_NUMBER: _ClassVar[int]
    UNTOLD_FIELD_NUMBER: _ClassVar[int]
    GRANTED_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    request: int
    acknowledged: int
    more: bool
    error: Error
    stats: Stats
    status: Status
    stored: _containers.RepeatedCompositeFieldContainer[Stored]
    remaining: int
    readers: _containers.RepeatedScalarFieldContainer[str]
    timings: _containers.RepeatedCompositeFieldContainer[Timing]
    untold: _containers.RepeatedCompositeFieldContainer[Error]
    granted: _containers.RepeatedScalarFieldContainer[bytes]
    signature: Signature
    jobs: _containers.RepeatedCompositeFieldContainer[Job]
    entries: _containers.RepeatedScalarFieldContainer[str]
    report: str
    def __init__(self, data: _Optional[bytes] = ..., request: _Optional[int] = ..., acknowledged: _Optional[int] = ..., more: bool = ..., error: _Optional[_Union[Error, _Mapping]] = ..., stats: _Optional[_Union[Stats, _Mapping]] = ..., status: _Optional[_Union[Status, _Mapping]] = ..., stored: _Optional[_Iterable[_Union[Stored, _Mapping]]] = ..., remaining: _Optional[int] = ..., readers: _Optional[_Iterable[str]] = ..., timings: _Optional[_Iterable[_Union[Timing, _Mapping]]] = ..., untold: _Optional[_Iterable[_Union[Error, _Mapping]]] = ..., granted: _Optional[_Iterable[bytes]] = ..., signature: _Optional[_Union[Signature, _Mapping]] = ..., jobs: _Optional[_Iterable[_Union[Job, _Mapping]]] = ..., entries: _Optional[_Iterable[str]] = ..., report: _Optional[str] = ...) -> None: ...

class Signature(_message.Message):
    __slots__ = ("inputs", "outputs", "structure")
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    STRUCTURE_FIELD_NUMBER: _ClassVar[int]
    inputs: _containers.RepeatedCompositeFieldContainer[Stored]
    outputs: _containers.RepeatedCompositeFieldContainer[Stored]
    structure: str
    def __init__(self, inputs: _Optional[_Iterable[_Union[Stored, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[Stored, _Mapping]]] = ..., structure: _Optional[str] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("name", "status", "done", "repeat", "results", "structure", "error")
    NAME_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    REPEAT_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    STRUCTURE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    name: str
    status: str
    done: int
    repeat: int
    results: _containers.RepeatedScalarFieldContainer[str]
    structure: str
    error: Error
    def __init__(self, name: _Optional[str] = ..., status: _Optional[str] = ..., done: _Optional[int] = ..., repeat: _Optional[int] = ..., results: _Optional[_Iterable[str]] = ..., structure: _Optional[str] = ..., error: _Optional[_Union[Error, _Mapping]] = ...) -> None: ...

class Saved(_message.Message):
    __slots__ = ("version", "tensors", "signature", "calls", "code", "scalars", "inputs", "outputs", "job", "token")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    SCALARS_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    version: int
    tensors: _containers.RepeatedCompositeFieldContainer[Stored]
    signature: Signature
    calls: _containers.RepeatedScalarFieldContainer[bytes]
    code: bytes
    scalars: bytes
    inputs: _containers.RepeatedScalarFieldContainer[int]
    outputs: _containers.RepeatedScalarFieldContainer[int]
    job: Job
    token: str
    def __init__(self, version: _Optional[int] = ..., tensors: _Optional[_Iterable[_Union[Stored, _Mapping]]] = ..., signature: _Optional[_Union[Signature, _Mapping]] = ..., calls: _Optional[_Iterable[bytes]] = ..., code: _Optional[bytes] = ..., scalars: _Optional[bytes] = ..., inputs: _Optional[_Iterable[int]] = ..., outputs: _Optional[_Iterable[int]] = ..., job: _Optional[_Union[Job, _Mapping]] = ..., token: _Optional[str] = ...) -> None: ...

class Timing(_message.Message):
    __slots__ = ("ops", "sites", "calls", "seconds")
    OPS_FIELD_NUMBER: _ClassVar[int]
    SITES_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    ops: _containers.RepeatedScalarFieldContainer[str]
    sites: _containers.RepeatedScalarFieldContainer[int]
    calls: int
    seconds: float
    def __init__(self, ops: _Optional[_Iterable[str]] = ..., sites: _Optional[_Iterable[int]] = ..., calls: _Optional[int] = ..., seconds: _Optional[float] = ...) -> None: ...

class Stored(_message.Message):
    __slots__ = ("name", "shape", "dtype", "device", "temporary")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    TEMPORARY_FIELD_NUMBER: _ClassVar[int]
    name: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    dtype: str
    device: str
    temporary: bool
    def __init__(self, name: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., dtype: _Optional[str] = ..., device: _Optional[str] = ..., temporary: bool = ...) -> None: ...

class Status(_message.Message):
    __slots__ = ("version", "uptime_seconds", "devices", "sessions", "store", "user", "users")
    class User(_message.Message):
        __slots__ = ("name", "admin", "memory_used", "memory_quota", "disk_used", "disk_quota")
        class MemoryUsedEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: int
            def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
        NAME_FIELD_NUMBER: _ClassVar[int]
        ADMIN_FIELD_NUMBER: _ClassVar[int]
        MEMORY_USED_FIELD_NUMBER: _ClassVar[int]
        MEMORY_QUOTA_FIELD_NUMBER: _ClassVar[int]
        DISK_USED_FIELD_NUMBER: _ClassVar[int]
        DISK_QUOTA_FIELD_NUMBER: _ClassVar[int]
        name: str
        admin: bool
        memory_used: _containers.ScalarMap[str, int]
        memory_quota: int
        disk_used: int
        disk_quota: int
        def __init__(self, name: _Optional[str] = ..., admin: bool = ..., memory_used: _Optional[_Mapping[str, int]] = ..., memory_quota: _Optional[int] = ..., disk_used: _Optional[int] = ..., disk_quota: _Optional[int] = ...) -> None: ...
    class Device(_message.Message):
        __slots__ = ("name", "description", "memory_total", "memory_limit", "memory_used")
        NAME_FIELD_NUMBER: _ClassVar[int]
        DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
        MEMORY_TOTAL_FIELD_NUMBER: _ClassVar[int]
        MEMORY_LIMIT_FIELD_NUMBER: _ClassVar[int]
        MEMORY_USED_FIELD_NUMBER: _ClassVar[int]
        name: str
        description: str
        memory_total: int
        memory_limit: int
        memory_used: int
        def __init__(self, name: _Optional[str] = ..., description: _Optional[str] = ..., memory_total: _Optional[int] = ..., memory_limit: _Optional[int] = ..., memory_used: _Optional[int] = ...) -> None: ...
    class Session(_message.Message):
        __slots__ = ("number", "peer", "connected", "age_seconds", "ops", "tensors", "nbytes", "user", "ending", "request", "running")
        NUMBER_FIELD_NUMBER: _ClassVar[int]
        PEER_FIELD_NUMBER: _ClassVar[int]
        CONNECTED_FIELD_NUMBER: _ClassVar[int]
        AGE_SECONDS_FIELD_NUMBER: _ClassVar[int]
        OPS_FIELD_NUMBER: _ClassVar[int]
        TENSORS_FIELD_NUMBER: _ClassVar[int]
        NBYTES_FIELD_NUMBER: _ClassVar[int]
        USER_FIELD_NUMBER: _ClassVar[int]
        ENDING_FIELD_NUMBER: _ClassVar[int]
        REQUEST_FIELD_NUMBER: _ClassVar[int]
        RUNNING_FIELD_NUMBER: _ClassVar[int]
        number: int
        peer: str
        connected: bool
        age_seconds: float
        ops: int
        tensors: int
        nbytes: int
        user: str
        ending: bool
        request: str
        running: str
        def __init__(self, number: _Optional[int] = ..., peer: _Optional[str] = ..., connected: bool = ..., age_seconds: _Optional[float] = ..., ops: _Optional[int] = ..., tensors: _Optional[int] = ..., nbytes: _Optional[int] = ..., user: _Optional[str] = ..., ending: bool = ..., request: _Optional[str] = ..., running: _Optional[str] = ...) -> None: ...
    class Store(_message.Message):
        __slots__ = ("durable", "tensors", "nbytes", "nbytes_loaded")
        DURABLE_FIELD_NUMBER: _ClassVar[int]
        TENSORS_FIELD_NUMBER: _ClassVar[int]
        NBYTES_FIELD_NUMBER: _ClassVar[int]
        NBYTES_LOADED_FIELD_NUMBER: _ClassVar[int]
        durable: bool
        tensors: int
        nbytes: int
        nbytes_loaded: int
        def __init__(self, durable: bool = ..., tensors: _Optional[int] = ..., nbytes: _Optional[int] = ..., nbytes_loaded: _Optional[int] = ...) -> None: ...
    VERSION_FIELD_NUMBER: _ClassVar[int]
    UPTIME_SECONDS_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    SESSIONS_FIELD_NUMBER: _ClassVar[int]
    STORE_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    USERS_FIELD_NUMBER: _ClassVar[int]
    version: str
    uptime_seconds: float
    devices: _containers.RepeatedCompositeFieldContainer[Status.Device]
    sessions: _containers.RepeatedCompositeFieldContainer[Status.Session]
    store: Status.Store
    user: str
    users: _containers.RepeatedCompositeFieldContainer[Status.User]
    def __init__(self, version: _Optional[str] = ..., uptime_seconds: _Optional[float] = ..., devices: _Optional[_Iterable[_Union[Status.Device, _Mapping]]] = ..., sessions: _Optional[_Iterable[_Union[Status.Session, _Mapping]]] = ..., store: _Optional[_Union[Status.Store, _Mapping]] = ..., user: _Optional[str] = ..., users: _Optional[_Iterable[_Union[Status.User, _Mapping]]] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("kind", "message", "site", "op")
    KIND_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    SITE_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    kind: str
    message: str
    site: int
    op: str
    def __init__(self, kind: _Optional[str] = ..., message: _Optional[str] = ..., site: _Optional[int] = ..., op: _Optional[str] = ...) -> None: ...

class Stats(_message.Message):
    __slots__ = ("ops", "kernels", "live_tensors", "live_bytes", "memory_used")
    class MemoryUsedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    OPS_FIELD_NUMBER: _ClassVar[int]
    KERNELS_FIELD_NUMBER: _ClassVar[int]
    LIVE_TENSORS_FIELD_NUMBER: _ClassVar[int]
    LIVE_BYTES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_USED_FIELD_NUMBER: _ClassVar[int]
    ops: int
    kernels: int
    live_tensors: int
    live_bytes: int
    memory_used: _containers.ScalarMap[str, int]
    def __init__(self, ops: _Optional[int] = ..., kernels: _Optional[int] = ..., live_tensors: _Optional[int] = ..., live_bytes: _Optional[int] = ..., memory_used: _Optional[_Mapping[str, int]] = ...) -> None: ...
