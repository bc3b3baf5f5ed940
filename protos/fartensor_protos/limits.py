"""Every limit that a user can meet. The manual states them."""

KIB = 1 << 10
MIB = 1 << 20

# One tensor, one op.
MAX_RANK = 32
MAX_TENSOR_BYTES = (1 << 63) - 1
MAX_VIEW_ELEMENTS = 1 << 40  # A broadcast takes no memory, but an op on it takes time.
MAX_OPERANDS = 1 << 18
MAX_RESULTS = 16
MAX_WINDOW = 1 << 20  # Of a convolution or a pool: its elements, and each stride or padding.
MAX_CALL_BYTES = 4 * KIB
MAX_LIST_SIZE = 1 << 20

# The wire.
CHUNK_BYTES = MIB
MAX_QUEUED_UPLOAD_BYTES = MIB
MAX_COPIED_UPLOAD_BYTES = 128 * MIB  # From PyTorch. A larger one waits.
MAX_MESSAGE_BYTES = 8 * MIB
PROXY_STREAM_BYTES = MIB - KIB  # By default, nginx cuts a stream that brings it more than 1 MiB.
MAX_BATCH_CALLS = 4096
FULL_BATCH_BYTES = MIB  # Of code. A client ends a batch with the command that passes this.

# The values that a wait brings besides its own, and that the client remembers.
MAX_SMALL_READ_BYTES = 16 * KIB  # A larger read brings none.
MIN_PAGE_BYTES, MAX_PAGE_BYTES = 4 * KIB, 128 * KIB
MAX_WISHED_PAGES = 4
MAX_WISHED_SCALARS = 256
MAX_READ_AHEAD_BYTES, MAX_READ_AHEAD_COPIES = 16 * MIB, 4
MAX_REMEMBERED_PAGES = 128
MAX_RECALLED_ELEMENTS = 1 << 16  # Of one tensor of PyTorch's.

# One file. The limits on headers are those of NumPy and of the safetensors package.
FILE_WINDOW_BYTES = 4 * MIB
MAX_NPY_HEADER_BYTES = 10_000
MAX_SAFETENSORS_HEADER_BYTES = 100_000_000
MAX_NPZ_NAME_BYTES = 4 * KIB

# The store.
MAX_NAME_LENGTH = 200
MAX_USER_NAME_LENGTH = 64
MAX_TOKEN_LABEL_LENGTH = 80
MAX_NAMES = 1 << 20
MAX_PAGE_NAMES = 4096
MAX_UPDATE_BYTES = 4 * MIB  # Of the names in one `update`, and of their views.
MAX_LOADED_NAMES = 1 << 14
MAX_ROW_RUNS = 1 << 16  # In one write.
MAX_LOGGED_RUNS = 1 << 14  # A file that has more is written anew.

# Saved functions and jobs.
MAX_RECORDED_OPS = 1 << 16
MAX_RECORDED_OPERANDS = 1 << 18
MAX_RECORDED_TENSORS = 4096  # Inputs, or outputs.
MAX_STRUCTURE_BYTES = 256 * KIB
MAX_JOBS, MAX_USER_JOBS = 64, 8  # That are running.
CHECKPOINT_SECONDS = 10.0

# Mounts, and files that are read in parts.
MAX_PATH_LENGTH = 4096
MAX_FOLDER_ENTRIES = 100_000
MAX_LISTING_BYTES = 3 * MIB
MAX_METADATA_BYTES = 16 * MIB  # Of a shard index, or one of Zarr's documents.
MAX_FILE_BLOCK_BYTES = 64 * MIB

# One HTTP request. A binary body is limited by the memory of its device.
MAX_TEXT_BYTES = 256 * MIB
MAX_JSON_VALUES = 1 << 24
MAX_JSON_LISTS = 1 << 22
MAX_JSON_FIELDS = 1 << 18
MAX_JSON_ITEM_BYTES = MIB  # Of one string or number.
MAX_STEPS = 10_000
# For the client's functions, where they run in the server on behalf of an HTTP request.
MAX_FUNCTION_OPERANDS = 1024
MAX_FUNCTION_OPS = 1 << 13
MAX_REQUEST_FUNCTION_OPS = 1 << 16
MAX_FUNCTION_VALUES = 1 << 16  # That one reads from a tensor, or makes outside a device.
MAX_SILENCE_SECONDS = 120.0
MAX_REQUESTS_AT_WORK = 64

# One session, one server.
MAX_HANDLES = 1 << 22
MAX_UNREPORTED_FAILURES = 1024
MAX_LISTED_FAILURES = 8
MAX_TRACKED_MARKS = 4096  # For one failure.
MAX_SESSIONS = 1024
MAX_USER_SESSIONS = 256
SPARE_SESSIONS, SPARE_USER_SESSIONS = 16, 2  # For `fartensor status`, which can end the others.
MAX_USER_OPENS_PER_SECOND = 50
MAX_KEPT_ANSWER_BYTES = 32 * MIB
MAX_DRAIN_SECONDS = 20.0
MAX_PROFILE_ROWS = 2048

# Laziness: the server starts the work that it has put off as soon as one of these is passed.
MAX_LAZY_OPS = 512
MAX_LAZY_PINNED_BYTES = 256 * MIB
MAX_LAZY_PAUSE_SECONDS = 0.02
MAX_LAZY_SECONDS = 0.25

# One fused program.
MAX_FUSED_OPS = 64
MAX_SMALL_COMPILES = 64  # At once, for one session. After those, one a second.

# Replays. A routine is recorded at this sighting, which is a power of two.
RECORDED_FROM = 8
MAX_RECORDING_BYTES = 64 * MIB
MAX_RECORDINGS = 256  # For one session.

# One GPU, or the CPU's compiler.
MAX_CACHED_KERNELS = 1024
MAX_KERNEL_FILE_BYTES = 256 * MIB

# The cluster. `docs/cluster.md` states these.
CLUSTER_CHUNK_BYTES = 128 * MIB
MIN_CLUSTER_CHUNK_BYTES = MIB
MAX_CLUSTER_TASK_BYTES = 512 * MIB
CLUSTER_PARCEL_BYTES = 8 * MIB
CLUSTER_DRAW_ELEMENTS = 1 << 20
MAX_CLUSTER_LINEAGE = 64
MAX_DASK_SILENCE_SECONDS = 20

# One CSV file. `docs/csv.md` states these. A row is parsed in one call, which holds the GIL.
CSV_BLOCK_BYTES = 32 * KIB
CSV_ENCODING_BYTES = 192 * KIB
MAX_CSV_ROW_CHARS = 2 * MIB
MAX_CSV_COLUMNS = 1 << 16
MAX_CSV_PREAMBLE_ROWS = 1000
MAX_CSV_EMPTY_ROWS = 1 << 20  # As many as a spreadsheet has.
MAX_CSV_FOOTER_ROWS = 20
MAX_CSV_LISTED_ROWS = 20  # For each reason to skip one.
MAX_CSV_LISTED_CHARS = 80
