/* What the tracer and the preloaded library agree on.
 *
 * A stop in the tracer costs some twenty times as much as the call itself. So the library writes the commonest
 * calls into the notebook, which is memory that all share, and marks them for the filter to let through. The tracer
 * copies the notebook into the trace before it handles a stop, which keeps the records in order.
 */

enum {
    /* Kinds of record, as in trace.py. */
    READ = 'r', RUN = 'x', LOOK = 's', LINK = 'l', ENTER = 'e', LIST = 'd', REPLACE = 'w', MODIFY = 'a', MOVE = 'm',
    CONNECT = 'c', VARIABLE = 'v', COMMAND = 'C', UNSEEN = 'U', END = 'E',
};

/* Asking the kernel about "/", this byte and a name says that the variable of that name was looked for. */
#define VARIABLE_MARK '\x01'

/* A mark is the upper half of a call's first argument. That is a descriptor, so the kernel ignores the mark; and
 * every call sets it, so that none can inherit a mark from an earlier one. */
#define MARKED(mark, descriptor) ((uint64_t)(mark) << 32 | (uint32_t)(descriptor))
enum { NOTED = 0x6661726d, ASK_LOW, ASK_HIGH };

/* The filter fails a call that is marked ASK_LOW or ASK_HIGH. The error number is ANSWER and half of the pid of the
 * tracer, whose standard input is the notebook. Unlike a variable, this cannot name the tracer of another tree. */
enum { HALF_PID_BITS = 11, ANSWER = 1 << HALF_PID_BITS };

enum { NOTE_PATH_MAX = 512, NOTE_PROGRAM_MAX = 40, SPARE_BITS = 1 << 18 };

typedef struct {
    uint32_t size; /* With the path, and rounded up so that the next note is aligned. */
    pid_t pid;     /* With `program`, who made the call. Both are empty unless it is ordered. */
    char kind, program[NOTE_PROGRAM_MAX];
    struct stat status; /* Of what the path led to just before the call. The mode is 0 if that was nothing. */
    char path[NOTE_PATH_MAX];
} Note;

typedef struct {
    /* Nobody waits for this lock: a call that cannot take it stops in the tracer. So its holder may be killed. */
    char is_locked;
    char is_closed; /* The tracer must see every call from now on. */
    uint32_t used;
    char workspace[NOTE_PATH_MAX];
    unsigned char spare_bits[SPARE_BITS / 8];
    _Alignas(Note) char notes[1 << 16];
} Notebook;

static inline int try_lock(Notebook *book) { return !__atomic_test_and_set(&book->is_locked, __ATOMIC_ACQUIRE); }
static inline void unlock(Notebook *book) { __atomic_clear(&book->is_locked, __ATOMIC_RELEASE); }

static inline int lies_in(const char *folder, const char *path) {
    size_t length = strlen(folder);
    return !strncmp(path, folder, length) && (!path[length] || path[length] == '/');
}

/* In the workspace, the order of reads and writes matters, and who made them. */
static inline int is_ordered(char kind, const struct stat *status) {
    if (kind == READ) return status->st_mode && !S_ISDIR(status->st_mode);
    return kind == REPLACE || kind == MODIFY || kind == MOVE;
}

/* Returns the kinds of record that opening a path with these flags gives. */
static inline const char *kinds_of_open(uint64_t flags) {
    static const char entered[] = {ENTER, 0}, replaced[] = {REPLACE, 0}, read[] = {READ, 0}, both[] = {READ, MODIFY, 0};
    int access = flags & O_ACCMODE;
    if ((flags & O_TMPFILE) == O_TMPFILE) return "";
    if (flags & O_PATH) return entered;
    if (access == O_RDONLY) return read;
    return flags & (O_TRUNC | O_EXCL) ? replaced : access == O_WRONLY ? both + 1 : both;
}

static inline uint64_t hash_of(const char *text) {
    uint64_t hash = 14695981039346656037u;
    while (*text) hash = (hash ^ (unsigned char)*text++) * 1099511628211u;
    return hash;
}

/* Takes a path in the workspace, whose bit is chosen by its CRC-32. Several may share a bit, which only costs a stop. */
static inline int may_be_spare(const Notebook *book, const char *name) {
    uint32_t sum = ~0u;
    while (*name) {
        sum ^= (unsigned char)*name++;
        for (int step = 0; step < 8; step++) sum = sum >> 1 ^ (sum & 1 ? 0xedb88320 : 0);
    }
    size_t bit = ~sum % SPARE_BITS;
    return book->spare_bits[bit / 8] >> bit % 8 & 1;
}

/* Writes a number's digits, with no NUL, and returns their end. Unlike printf, it is quick and takes no lock. */
static inline char *put_number(char *text, uint64_t number) {
    char digits[20], *first = digits + sizeof digits;
    do *--first = '0' + number % 10;
    while (number /= 10);
    return mempcpy(text, first, digits + sizeof digits - first);
}
