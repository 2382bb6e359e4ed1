#include "inspect/ptx.h"

#include <string.h>

ptx_reader ptx_open(const char *text, size_t length) {
    return (ptx_reader){text, text + length};
}

/* The reader is not at its end. */
static bool sees(const ptx_reader *reader, const char *text) {
    if (*reader->at != *text)
        return false;
    size_t length = strlen(text);
    return (size_t)(reader->end - reader->at) >= length && memcmp(reader->at, text, length) == 0;
}

static bool skips(ptx_reader *reader, const char *opening, const char *closing) {
    if (!sees(reader, opening))
        return false;
    reader->at += strlen(opening);
    const char *found =
        memmem(reader->at, (size_t)(reader->end - reader->at), closing, strlen(closing));
    reader->at = found ? found + strlen(closing) : reader->end;
    return true;
}

static bool is_word_character(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           c == '.' || c == '$' || c == '%';
}

bool ptx_next(ptx_reader *reader, ptx_word *word) {
    while (reader->at < reader->end) {
        if ((unsigned char)*reader->at <= ' ')
            reader->at++;
        else if (!skips(reader, "//", "\n") && !skips(reader, "/*", "*/") &&
                 !skips(reader, "\"", "\""))
            break;
    }
    if (reader->at == reader->end)
        return false;
    word->text = reader->at;
    while (reader->at < reader->end && (is_word_character(*reader->at) || sees(reader, "::")))
        reader->at += *reader->at == ':' ? 2 : 1;
    if (reader->at == word->text)
        reader->at++;
    word->length = (size_t)(reader->at - word->text);
    return true;
}

bool ptx_is(ptx_word word, const char *text) {
    return word.length == strlen(text) && memcmp(word.text, text, word.length) == 0;
}
