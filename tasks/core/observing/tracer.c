/* Runs a command, and writes down every path that its process tree asks the kernel about.
 *
 * usage: tracer WORKSPACE SOCKET_FD COMMAND...
 *
 * This process becomes the command, so its parent, streams and exit status are the command's own. A sibling traces
 * it. A seccomp filter stops the tree only at calls that name a path or leave the host, and only as they begin.
 * The commonest calls need no stop, since preload.c has put them in the notebook: see notebook.h.
 *
 * The tracer writes its pid on the socket, and then the records. Each is KIND, PID, PROGRAM, SIGNATURE and PATH, with
 * tabs between and a NUL after. trace.py lists the kinds.
 * It reads there the table of spare paths, which are in the workspace but do not exist yet. Before a call reaches one,
 * or lists a folder that holds one, it writes "?", KIND and PATH, and waits for a byte.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "notebook.h"
#include "calls.h"
#include "sccache.h"
#include "string_set.h"
#include "waiting.h"

#define LONG_PATH (2 * PATH_MAX + 64)
#define GRACE_MICROSECONDS 150000

static FILE *trace;
static const char *workspace;
static size_t workspace_length;
static int supplier;
static int made_a_link_outside;
static Set written;
static Notebook *book;

/* Records */

static int read_link(const char *path, char *target) {
    ssize_t length = readlink(path, target, PATH_MAX - 1);
    target[length < 0 ? 0 : length] = 0;
    return length > 0;
}

static int read_proc_link(pid_t pid, const char *name, char *target) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return read_link(path, target);
}

static int is_inside(const char *path) { return lies_in(workspace, path); }

/* Writes a record. Without a pid, it is left out if an equal one has been written. */
static void emit_by(char kind, pid_t pid, const char *program, const char *signature, const char *text) {
    static char record[LONG_PATH + 512];
    char *end = record;
    *end++ = kind;
    end = stpcpy(put_number(stpcpy(end, "\t"), pid), "\t");
    end = mempcpy(end, program, strcspn(program, "\t"));
    end = stpcpy(stpcpy(stpcpy(stpcpy(end, "\t"), signature), "\t"), text);
    if (pid || add(&written, record)) fwrite(record, 1, end + 1 - record, trace);
}

static void emit(char kind, const char *text) { emit_by(kind, 0, "", "", text); }

/* Adds a time to a signature, as files.py writes it. */
static char *put_time(char *text, struct timespec time) {
    long long nanoseconds = time.tv_sec * 1000000000LL + time.tv_nsec;
    return put_number(stpcpy(text, nanoseconds < 0 ? ":-" : ":"), llabs(nanoseconds));
}

static void emit_status(char kind, pid_t pid, const char *program, const char *path, const struct stat *status) {
    char signature[96] = "";
    if (path[1] == VARIABLE_MARK) return emit(VARIABLE, path + 2);
    if (S_ISREG(status->st_mode)) {
        char *end = put_number(stpcpy(put_number(signature, status->st_ino), ":"), status->st_size);
        *put_time(put_time(end, status->st_mtim), status->st_ctim) = 0;
    } else if (status->st_mode) {
        strcpy(signature, S_ISDIR(status->st_mode) ? "folder" : "special");
    }
    emit_by(kind == READ && *signature == 'f' ? ENTER : kind, pid, program, signature, path);
}

static void emit_path(char kind, pid_t pid, const char *path) {
    struct stat status;
    char program[PATH_MAX];
    *program = 0;
    if (stat(path, &status)) status.st_mode = 0;
    if (is_ordered(kind, &status) && is_inside(path)) read_proc_link(pid, "exe", program);
    else pid = 0;
    emit_status(kind, pid, basename(program), path, &status);
}

/* Copies the new notes into the trace, and empties the notebook unless a process is writing in it. */
static void read_notebook(void) {
    static uint32_t done;
    for (Note note; done < __atomic_load_n(&book->used, __ATOMIC_ACQUIRE); done += note.size) {
        if (done <= sizeof book->notes - sizeof note) memcpy(&note, book->notes + done, sizeof note);
        else note.size = 0;
        if (note.size <= offsetof(Note, path) || note.size > sizeof note || !memchr(note.path, 0, sizeof note.path))
            return emit(UNSEEN, "runs a program that writes over the memory in which it is observed");
        note.program[NOTE_PROGRAM_MAX - 1] = 0;
        emit_status(note.kind, note.pid, note.program, note.path, &note.status);
    }
    if (done && try_lock(book)) {
        if (book->used == done) book->used = done = 0;
        unlock(book);
    }
}

static void ask_for(char kind, const char *path) {
    char answer;
    if (fprintf(trace, "?%c%s%c", kind, path, 0) < 0 || fflush(trace) || read(supplier, &answer, 1) != 1) _exit(1);
}

/* Paths */

/* Resolves a path while it stays in the workspace, supplying what it passes through. It ends at the first part that
 * is absent. What lies outside is left as it was asked for, so that a link there may later lead elsewhere. */
static void resolve(char *path, int follow) {
    char done[LONG_PATH], rest[LONG_PATH], target[PATH_MAX];
    for (int links = 0; links < 40 && is_inside(path); links++) {
        strcpy(done, workspace);
        strcpy(rest, path + workspace_length);
        char *next = rest;
        for (*target = 0; *next && !*target && is_inside(done);) {
            next += strspn(next, "/");
            size_t length = strcspn(next, "/"), end = strlen(done);
            const char *part = next;
            next += length;
            if (length == 2 && !strncmp(part, "..", 2)) *strrchr(done, '/') = 0;
            if (length <= 2 && !strncmp(part, "..", length)) continue;
            sprintf(done + end, "/%.*s", (int)length, part);
            struct stat status;
            int is_absent = lstat(done, &status);
            if (is_absent && may_be_spare(book, done + workspace_length + 1)) {
                ask_for(READ, done);
                is_absent = lstat(done, &status);
            }
            if (is_absent) next = "";
            else if (S_ISLNK(status.st_mode) && (follow || *next) && read_link(done, target))
                done[*target == '/' ? 0 : end + 1] = 0;
        }
        if (snprintf(path, LONG_PATH, "%s%s%s", done, target, next) >= LONG_PATH || !*target) return;
    }
}

static int read_memory(pid_t pid, uint64_t address, void *into, size_t size) {
    struct iovec here = {into, size}, there = {(void *)address, size};
    if (process_vm_readv(pid, &here, 1, &there, 1, 0) == (ssize_t)size) return 1;
    if (errno == ENOSYS || errno == EPERM) { /* Older containers and some kernels allow ptrace alone. */
        errno = 0;
        for (size_t at = 0, step; at < size && !errno; at += step) {
            size_t skipped = (address + at) % sizeof(long);
            long word = ptrace(PTRACE_PEEKDATA, pid, address + at - skipped, 0);
            step = sizeof word - skipped < size - at ? sizeof word - skipped : size - at;
            memcpy((char *)into + at, (char *)&word + skipped, step);
        }
        if (!errno) return 1;
    }
    if (errno != EFAULT && errno != ESRCH) emit(UNSEEN, "runs a program whose memory may not be read");
    return 0;
}

static int read_string(pid_t pid, uint64_t address, char *text) {
    for (size_t at = 0, size; at < PATH_MAX; at += size) {
        size = 256 - (address + at) % 256; /* So that no read crosses a page. */
        if (!read_memory(pid, address + at, text + at, size)) return 0;
        if (memchr(text + at, 0, size)) return 1;
    }
    return 0;
}

/* Makes a name absolute, as the process sees it. */
static int locate(pid_t pid, int folder, const char *name, char *path) {
    char base[PATH_MAX] = "", link[32] = "cwd";
    int skipped = 0, number;
    if (!strncmp(name, "/proc/self/cwd", 14) && (!name[14] || name[14] == '/')) {
        skipped = 14;
    } else if (sscanf(name, "/proc/self/fd/%d%n", &number, &skipped) == 1 ||
               sscanf(name, "/dev/fd/%d%n", &number, &skipped) == 1) {
        sprintf(link, "fd/%d", number);
    } else if (*name == '/') {
        return snprintf(path, LONG_PATH, "%s", name);
    } else if (folder != AT_FDCWD) {
        sprintf(link, "fd/%d", folder);
    }
    if (!read_proc_link(pid, link, base) || *base != '/') return 0;
    name += skipped + strspn(name + skipped, "/");
    return snprintf(path, LONG_PATH, "%s%s%s", base, *name && base[1] ? "/" : "", name);
}

static void note(pid_t pid, char kind, int folder, const char *name) {
    char path[LONG_PATH], real[PATH_MAX];
    if (!locate(pid, folder, name, path)) return;
    resolve(path, kind != LINK && kind != REPLACE && kind != MOVE && kind != MAKE_LINK);
    if (kind == MAKE_LINK) {
        made_a_link_outside |= !is_inside(path);
        __atomic_store_n(&book->is_closed, made_a_link_outside, __ATOMIC_RELEASE);
        kind = REPLACE;
    }
    if (kind == LIST && is_inside(path) && path[workspace_length] && may_be_spare(book, path + workspace_length + 1))
        ask_for(LIST, path);
    emit_path(kind, pid, path);
    /* The task's own link is no condition, so what it leads to must be one. */
    if (made_a_link_outside && kind != REPLACE && realpath(path, real) && strcmp(path, real)) emit_path(kind, pid, real);
}

static void note_at(pid_t pid, char kind, int folder, uint64_t address) {
    char name[PATH_MAX + 256];
    if (address && read_string(pid, address, name)) note(pid, kind, folder, name);
}

static void note_open(pid_t pid, int folder, uint64_t name, uint64_t flags) {
    for (const char *kind = kinds_of_open(flags); *kind; kind++) note_at(pid, *kind, folder, name);
}

static void note_execve(pid_t pid, uint64_t address) {
    char name[PATH_MAX + 256], path[LONG_PATH], own[PATH_MAX];
    if (!address || !read_string(pid, address, name)) return;
    note(pid, RUN, AT_FDCWD, name);
    if (!is_named_sccache(name) || !locate(pid, AT_FDCWD, name, path)) return;
    if (is_sccache(path) && read_link("/proc/self/exe", own)) run_instead(pid, own);
}

static void note_address(pid_t pid, uint64_t address, size_t size) {
    struct sockaddr_un to = {0};
    if (!read_memory(pid, address, &to, size < sizeof to ? size : sizeof to - 1)) return;
    if (to.sun_family == AF_UNIX && *to.sun_path) note(pid, CONNECT, AT_FDCWD, to.sun_path);
    else if (to.sun_family == AF_UNIX) emit(UNSEEN, "talks to another program through a socket");
    else if (to.sun_family != AF_UNSPEC && to.sun_family != AF_NETLINK) emit(UNSEEN, "uses the network");
}

/* Stops */

static void on_call(pid_t pid) {
    unsigned long number;
    uint64_t arguments[6], flags;
    if (ptrace(PTRACE_GETEVENTMSG, pid, 0, &number) || !read_arguments(pid, arguments)) return;
    if (number >= CALL_COUNT) return emit(UNSEEN, "runs a program for another CPU");
    const Call *call = &CALLS[number];
    int folder = call->has_folder ? (int)arguments[call->path - 1] : AT_FDCWD;
    uint64_t path = arguments[call->path];
    if (call->number == SYS_execve) return note_execve(pid, path);
    switch (call->kind) {
    case OPEN:
        return note_open(pid, folder, path, arguments[call->path + 1]);
    case OPEN_HOW:
        if (read_memory(pid, arguments[2], &flags, sizeof flags)) note_open(pid, folder, path, flags);
        return;
    case LIST:
        return note(pid, LIST, (int)arguments[0], "");
    case CONNECT:
        return note_address(pid, path, arguments[call->path + 1]);
    case UNSEEN:
        return emit(UNSEEN, "changes its view of the file system");
    case MOVE: /* Also a hard link. Either way, the content may be read under the second name. */
        note_at(pid, MOVE, folder, path);
        return note_at(pid, MAKE_LINK, call->has_folder ? (int)arguments[2] : AT_FDCWD, arguments[call->has_folder ? 3 : 1]);
    default:
        flags = call->flags ? arguments[call->flags] : 0;
        return note_at(pid, flags & AT_SYMLINK_NOFOLLOW ? LINK : call->kind, folder, path);
    }
}

static void on_exec(pid_t pid) {
    char path[64], program[PATH_MAX], chunk[4096];
    if (read_proc_link(pid, "exe", program)) note(pid, RUN, AT_FDCWD, program);
    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
    int file = open(path, O_RDONLY);
    ssize_t size = read(file, chunk, sizeof chunk);
    /* For a script, this is the interpreter as its first line names it. */
    if (size > 0 && *chunk == '/' && memchr(chunk, 0, size)) note(pid, RUN, AT_FDCWD, chunk);
    fprintf(trace, "%c\t%d\t\t\t", COMMAND, pid);
    for (; size > 0; size = read(file, chunk, sizeof chunk))
        for (ssize_t at = 0; at < size; at++) putc_unlocked(chunk[at] ? chunk[at] : '\x1f', trace);
    putc(0, trace);
    close(file);
}

static void on_alarm(int number) { (void)number; }

/* Serves the tree until the command has ended. What it left running dies with this process. */
static void watch(pid_t command) {
    int status, has_ended = 0, left_one = 0;
    sigset_t ringing;
    sigemptyset(&ringing);
    sigaddset(&ringing, SIGALRM);
    for (pid_t pid; (pid = next_stop(&status)) > 0;) {
        if (!WIFSTOPPED(status)) {
            left_one |= has_ended && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
            if (pid == command) {
                has_ended = 1;
                sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
                setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, GRACE_MICROSECONDS}}, NULL);
            }
            continue;
        }
        int event = status >> 16, signal = WSTOPSIG(status);
        /* The alarm would interrupt a write that waits for room in the socket, and stdio would drop those records. */
        if (has_ended) sigprocmask(SIG_BLOCK, &ringing, NULL);
        read_notebook();
        if (event == PTRACE_EVENT_SECCOMP) on_call(pid);
        if (event == PTRACE_EVENT_EXEC) on_exec(pid);
        if (has_ended) sigprocmask(SIG_UNBLOCK, &ringing, NULL);
        if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) ptrace(PTRACE_LISTEN, pid, 0, 0);
        else ptrace(PTRACE_CONT, pid, 0, event ? 0 : signal);
    }
    left_one |= errno == EINTR;
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
    read_notebook();
    if (left_one) emit(UNSEEN, "leaves a process running");
}

/* Makes the notebook this process's standard input. If it cannot be shared, every call stops. */
static void make_notebook(void) {
    static Notebook unshared;
    int file = workspace_length < NOTE_PATH_MAX ? syscall(SYS_memfd_create, "notebook", 0) : -1;
    book = MAP_FAILED;
    if (file >= 0 && !ftruncate(file, sizeof *book))
        book = mmap(NULL, sizeof *book, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (book == MAP_FAILED || dup2(file, 0)) book = &unshared;
    else strcpy(book->workspace, workspace);
}

static void run_tracer(pid_t command, int handshake) {
    static char buffer[1 << 16];
    long options = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                   PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL;
    char byte;
    setpgid(0, 0); /* It must finish its records after the command's group is killed. */
    close(1);
    close(2);
    if (dprintf(supplier, "%d%c", getpid(), 0) < 0 || !(trace = fdopen(supplier, "w"))) _exit(1);
    setvbuf(trace, buffer, _IOFBF, sizeof buffer);
    make_notebook();
    for (ssize_t at = 0, size; at < SPARE_BITS / 8; at += size)
        if ((size = read(supplier, book->spare_bits + at, SPARE_BITS / 8 - at)) <= 0) _exit(1);
    if (read(handshake, &byte, 1) != 1) _exit(1);
    if (ptrace(PTRACE_SEIZE, command, 0, options) || write(handshake, "", 1) != 1) _exit(1);
    int is_filtered = read(handshake, &byte, 1) == 1;
    watch(command);
    if (is_filtered && !ferror(trace)) emit(END, "");
    _exit(fflush(trace) != 0);
}

int main(int count, char **arguments) {
    int handshake[2];
    char byte;
    if (count && is_named_sccache(arguments[0])) return stand_in_for_sccache(arguments);
    if (count < 4 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, handshake)) return 126;
    workspace = arguments[1];
    workspace_length = strlen(workspace);
    supplier = atoi(arguments[2]);
    pid_t command = getpid(), tracer = syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0);
    close(handshake[tracer ? 1 : 0]);
    if (!tracer) run_tracer(command, handshake[1]);
    close(supplier);

    /* If any of this is refused, the command runs unobserved, and the trace lacks its last record. */
    prctl(PR_SET_PTRACER, tracer, 0, 0, 0);
    if (send(handshake[0], "", 1, MSG_NOSIGNAL) == 1 && read(handshake[0], &byte, 1) == 1 && install_filter(tracer))
        send(handshake[0], "", 1, MSG_NOSIGNAL);
    close(handshake[0]);
    execvp(arguments[3], arguments + 3);
    int error = errno;
    dprintf(2, "cannot run %s: %s. Install it on the worker, or put it on the toolchain's PATH.\n", arguments[3],
            strerror(error));
    return error == ENOENT ? 127 : 126;
}
