// run FILE CHAINS: runs each chain of kernel.metal, which has no teams, on the state in a file.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "kernel.metal"

constexpr size_t WORDS = 1 << 14;

// A buffer, or a built-in, of whatever type the entry point asks for. It is zero at first.
struct Argument {
    std::vector<unsigned> words = std::vector<unsigned>(WORDS);
    template <class T> operator T &() { return *reinterpret_cast<T *>(words.data()); }
};

Argument &named(const char *name) {
    static std::map<std::string, Argument> arguments;
    return arguments[name];
}

int main(int, char **arguments) {
    FILE *file = fopen(arguments[1], "r+b");
    unsigned chains = atoi(arguments[2]);
    unsigned *state = named("prelude_state").words.data();
    size_t count = fread(state, sizeof(unsigned), WORDS, file);
    named("prelude_batch").words[1] = chains;
    named("_buffer_sizes").words.assign(WORDS, WORDS * sizeof(unsigned));
    for (unsigned chain = 0; chain < chains; chain++) {
        named("group").words[0] = chain / PRELUDE_GROUP_SIZE;
        named("index").words[0] = chain % PRELUDE_GROUP_SIZE;
        main_(ARGUMENTS);
    }
    rewind(file);
    return fwrite(state, sizeof(unsigned), count, file) != count;
}
