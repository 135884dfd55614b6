#include "base/log_reader.h"

#include "base/file.h"
#include "base/strv.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIRST_NAME "output"
#define READ_BYTES (2 * FRAME_CHUNK_SIZE)

/* Far more than a supervisor makes, and far less than would overflow. */
#define MAX_SEGMENTS 128
#define MAX_OFFSET (INT64_MAX / 4)

struct listing {
    struct log_segment segments[MAX_SEGMENTS]; /* in order, from the first */
    size_t count;
};

/* What a pass over one segment found. */
struct survey {
    int64_t size, text_bytes, n_newlines;
    bool ends_line;
};

struct word log_segment_name(struct log_segment segment)
{
    if (!segment.offset)
        return word_format(FIRST_NAME);
    return word_format(FIRST_NAME ".%" PRId64 ".%" PRId64, segment.offset, segment.text_offset);
}

static bool parse_name(const char *name, struct log_segment *ret_segment)
{
    const char *rest = text_after(name, FIRST_NAME ".");
    auto_strv struct strv numbers = strv_split(rest ? rest : "", ".");

    return numbers.count == 2 && text_to_count(numbers.items[0], &ret_segment->offset) &&
           text_to_count(numbers.items[1], &ret_segment->text_offset) && ret_segment->offset > 0 &&
           ret_segment->offset < MAX_OFFSET && ret_segment->text_offset <= ret_segment->offset;
}

static int compare_segments(const void *a, const void *b)
{
    const struct log_segment *first = a, *second = b;

    return (first->offset > second->offset) - (first->offset < second->offset);
}

static struct listing list_segments(const struct log_reader *reader)
{
    DIR *folder = opendir(file_short_path(reader->folder, ".").text);
    struct listing list = {.count = 1};

    for (const struct dirent *entry;
         folder && list.count < MAX_SEGMENTS && (entry = readdir(folder));)
        list.count += parse_name(entry->d_name, &list.segments[list.count]);
    if (folder)
        closedir(folder);
    qsort(list.segments, list.count, sizeof(*list.segments), compare_segments);
    return list;
}

static int open_segment(const struct log_reader *reader, struct log_segment segment)
{
    return openat(reader->folder, log_segment_name(segment).text,
                  O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

static bool move_to(struct log_reader *reader, struct log_segment segment)
{
    int file = open_segment(reader, segment);

    if (file < 0)
        return false;
    fd_close(&reader->file);
    reader->file = file;
    reader->segment = segment;
    return true;
}

bool log_reader_open(struct log_reader *reader, int taken_folder)
{
    reader->folder = taken_folder;
    if (taken_folder >= 0 && move_to(reader, (struct log_segment){0}))
        return true;
    fd_close(&reader->folder);
    return false;
}

void log_reader_close(struct log_reader *reader)
{
    fd_close(&reader->folder);
    fd_close(&reader->file);
    fd_close(&reader->bookmark);
}

static int64_t size_of(int file)
{
    struct stat info;

    return fstat(file, &info) < 0 ? 0 : min_i64(info.st_size, MAX_OFFSET);
}

int64_t log_reader_find_end(const struct log_reader *reader)
{
    struct listing list = list_segments(reader);
    struct log_segment last = list.segments[list.count - 1];
    auto_close int file = open_segment(reader, last);

    return last.offset + size_of(file);
}

/* As frame_read, but only for what a supervisor stores. */
static size_t stored_frame(const char *bytes, ssize_t available, struct frame *ret_frame)
{
    size_t size = available > 0 ? frame_read(bytes, available, ret_frame) : 0;

    return size && ret_frame->length && (frame_is_output(ret_frame) || ret_frame->kind == FRAME_CUT)
               ? size
               : 0;
}

/* Stops after the frame that has newline number `last_newline`, and adds what follows in it. */
static struct survey survey_until(int file, int64_t last_newline, struct buf *rest)
{
    struct survey survey = {0};
    char bytes[READ_BYTES];
    struct frame frame;

    for (size_t used = 1; used;) {
        ssize_t length = pread(file, bytes, sizeof(bytes), survey.size);

        used = 0;
        for (size_t size; (size = stored_frame(bytes + used, length - (ssize_t)used, &frame));) {
            const char *next = frame.data, *end = next + frame.length;

            used += size;
            survey.size += (int64_t)size;
            survey.text_bytes += (int64_t)frame.length;
            survey.ends_line = end[-1] == '\n';
            while ((next = memchr(next, '\n', end - next))) {
                next++;
                if (++survey.n_newlines != last_newline)
                    continue;
                if (next < end)
                    frame_add(rest, frame.kind, next, end - next);
                return survey;
            }
        }
    }
    return survey;
}

static struct survey survey_all(int file)
{
    auto_buf struct buf nothing = {0};

    return survey_until(file, 0, &nothing);
}

size_t log_survey(int folder, struct log_segment *ret_segments, size_t most,
                  struct log_segment *ret_end)
{
    const struct log_reader reader = {.folder = folder};
    struct listing list = list_segments(&reader);
    struct log_segment last = list.segments[list.count - 1];
    auto_close int file = open_segment(&reader, last);
    struct survey survey = survey_all(file);
    size_t count = list.count < most ? list.count : most;

    ret_segments[0] = list.segments[0];
    memcpy(ret_segments + 1, list.segments + list.count - (count - 1), (count - 1) * sizeof(last));
    *ret_end =
        (struct log_segment){last.offset + survey.size, last.text_offset + survey.text_bytes};
    return count;
}

/* Moves to the latest segment that starts before `offset` and is still there. */
static bool move_before(struct log_reader *reader, int64_t offset)
{
    struct listing list = list_segments(reader);

    for (size_t i = list.count; i-- > 0;)
        if (list.segments[i].offset < offset && move_to(reader, list.segments[i]))
            return true;
    return false;
}

bool log_reader_step_to_tail(struct log_reader *reader, struct log_tail *tail, struct buf *out)
{
    if (!move_before(reader, tail->begun ? reader->segment.offset : INT64_MAX)) {
        reader->offset = reader->segment.offset;
        return true;
    }

    struct survey survey = survey_all(reader->file);

    /* The last newline starts no line. */
    tail->n_found += survey.n_newlines - (!tail->end && survey.ends_line);
    tail->begun = true;
    if (!tail->end && survey.size)
        tail->end = reader->segment.offset + survey.size;
    if (tail->n_found < tail->n_lines)
        return false;
    if (tail->n_lines)
        survey = survey_until(reader->file, tail->n_found - tail->n_lines + 1, out);
    reader->offset = reader->segment.offset + survey.size;
    return true;
}

/* Returns whether there were any. */
static bool read_frames(struct log_reader *reader, struct buf *out)
{
    char bytes[READ_BYTES];
    struct frame frame;
    size_t used = 0;

    reader->seen = reader->segment.offset + size_of(reader->file);
    if (reader->offset >= reader->seen)
        return false;

    ssize_t length =
        pread(reader->file, bytes, sizeof(bytes), reader->offset - reader->segment.offset);

    for (size_t size; (size = stored_frame(bytes + used, length - (ssize_t)used, &frame));) {
        buf_add(out, bytes + used, size);
        used += size;
        reader->offset += (int64_t)size;
        if (frame.kind == FRAME_CUT)
            frame_add_number(out, FRAME_OFFSET, reader->offset);
    }
    return used > 0;
}

/* The later segment that has the reader's offset, or else the first beyond it, or else its own. */
static struct log_segment find_next(const struct log_reader *reader)
{
    struct listing list = list_segments(reader);
    struct log_segment next = reader->segment;

    for (const struct log_segment *each = list.segments; each < list.segments + list.count; each++)
        if (each->offset > next.offset &&
            (each->offset <= reader->offset || next.offset == reader->segment.offset))
            next = *each;
    return next;
}

static int64_t text_bytes_up_to(const struct log_reader *reader, struct log_segment next)
{
    /* For a reader that came back to a place that is gone, the headers cannot be told apart. */
    if (reader->offset != reader->seen)
        return next.offset - reader->offset;
    return next.text_offset - reader->segment.text_offset - survey_all(reader->file).text_bytes;
}

void log_reader_read(struct log_reader *reader, struct buf *out)
{
    /* Bounded, since a quick writer may delete each segment just before we open it. */
    for (int tries = 0; tries < MAX_SEGMENTS && !read_frames(reader, out); tries++) {
        if (reader->seen - reader->segment.offset < LOG_LEAST_FULL_SEGMENT)
            return;

        struct log_segment next = find_next(reader);

        /* A listing can miss a file that is made meanwhile, and yet have its successor. */
        if (next.offset > reader->offset)
            next = find_next(reader);
        /* Only now is it certain that our segment has stopped growing. */
        if (next.offset == reader->segment.offset || read_frames(reader, out))
            return;

        int64_t missing = next.offset > reader->offset ? text_bytes_up_to(reader, next) : 0;

        if (!move_to(reader, next) || next.offset <= reader->offset)
            continue;
        reader->offset = next.offset;
        frame_add_text(out, FRAME_CUT,
                       word_format("\n[gpuslice: %" PRId64 " bytes were cut here, to keep the log "
                                   "within the server's log-limit]\n",
                                   missing)
                           .text);
        frame_add_number(out, FRAME_OFFSET, reader->offset);
    }
}

void log_reader_place_bookmark(struct log_reader *reader)
{
    struct flock ahead = {.l_type = F_RDLCK, .l_start = reader->offset};
    struct flock behind = {.l_type = F_UNLCK, .l_len = reader->offset};

    if (reader->bookmark < 0) {
        reader->bookmark = open_segment(reader, (struct log_segment){0});
        fcntl(reader->bookmark, F_OFD_SETLK, &ahead);
    } else if (reader->offset) {
        fcntl(reader->bookmark, F_OFD_SETLK, &behind);
    }
}

int64_t log_find_bookmark(int first_segment)
{
    struct flock lock = {.l_type = F_WRLCK};

    return fcntl(first_segment, F_OFD_GETLK, &lock) < 0 || lock.l_type == F_UNLCK ? -1
                                                                                  : lock.l_start;
}
