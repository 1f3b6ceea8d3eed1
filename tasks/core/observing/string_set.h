/* A set of strings, which only grows. */

typedef struct {
    char **items;
    size_t size, count;
} Set;

static char **place_of(const Set *set, const char *text) {
    size_t at = hash_of(text) & (set->size - 1);
    while (set->items[at] && strcmp(set->items[at], text)) at = (at + 1) & (set->size - 1);
    return &set->items[at];
}

/* Returns whether it is new. */
static int add(Set *set, const char *text) {
    if (2 * set->count >= set->size) {
        Set larger = {NULL, set->size ? 4 * set->size : 1024, set->count};
        if (!(larger.items = calloc(larger.size, sizeof(char *)))) _exit(1);
        for (size_t at = 0; at < set->size; at++)
            if (set->items[at]) *place_of(&larger, set->items[at]) = set->items[at];
        free(set->items);
        *set = larger;
    }
    char **place = place_of(set, text);
    if (*place) return 0;
    if (!(*place = strdup(text))) _exit(1);
    set->count++;
    return 1;
}
