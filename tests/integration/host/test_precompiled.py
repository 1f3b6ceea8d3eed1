"""The driver's shortcuts for heavy headers, with a small library in torch's place."""

import subprocess

import pytest

from tasks import host
from tasks.host import precompiled
from tasks.host.rewriting.index import index_of
from tasks.host.rewriting.unnamed import without_unnamed
from tests.support.sets import append, write

LIBRARY = """\
#pragma once
#ifndef SCALE
#define SCALE 1
#endif
namespace at {
struct Tensor { int held; int twice() const; int thrice() const; };
inline int Tensor::twice() const { return 2 * held * SCALE; }
inline int Tensor::thrice() const { return 3 * held; }
inline int unwanted() { return 4; }
}
"""
SOURCE = '#include <ATen/heavy.h>\nextern "C" int answer() { return at::Tensor{5}.twice(); }\n'
PADDING = 'static_assert(sizeof("%s"), "");\n' % ("x" * 1000)


class Library:
    """Takes a source through the same steps as the driver, but without the runtime's own headers."""

    def __init__(self, folder):
        self.folder, self.kept = folder, folder / "kept"
        self.header = write(folder / "torch/include/ATen/heavy.h", LIBRARY)

    def build(self, source=SOURCE, flags=()):
        """Returns the object, and whether a precompiled header served."""
        write(self.folder / "work/k.cpp", source)
        text = self._compiler("-E", f"-I{self.header.parents[1]}", "k.cpp")
        shortcut = precompiled.shortcut(str(self.kept), ["g++"], list(flags), text)
        text = shortcut.text if shortcut else text
        code = self._compiler(*flags, "-S", "-o", "-", "-x", "c++-cpp-output", "-", text=text)
        if shortcut:
            shortcut.ended(subprocess.CompletedProcess([], 0, b"", b""))
        return code, b".gch" in text

    def _compiler(self, *args, text=None):
        return subprocess.run(["g++", *args], input=text, check=True, stdout=subprocess.PIPE).stdout


@pytest.fixture
def library(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    for name in ("_SMALLEST_BYTES", "_HEAVY_BYTES", "_FREE_BYTES"):
        monkeypatch.setattr(precompiled, name, 1)
    return Library(tmp_path)


def test_sources_share_a_header_from_its_second_use_and_get_the_same_code(library):
    first, second = library.build(flags=["-O2"]), library.build(flags=["-O2"])
    assert (first[1], second[1], first[0]) == (False, True, second[0])
    assert library.build("// Another source.\n" + SOURCE + "int unwanted_too;\n", ["-O2"])[1]
    assert len(list(library.kept.glob("*.gch"))) == 1


def test_light_headers_are_precompiled_only_after_four_compiles(library, monkeypatch):
    monkeypatch.setattr(precompiled, "_HEAVY_BYTES", 10**6)
    library.header = write(library.folder / "other/include/ATen/heavy.h", LIBRARY)
    built = [library.build() for _ in range(5)]
    assert built == [(built[0][0], number == 4) for number in range(5)]


def test_a_macro_a_flag_or_an_edit_never_gets_the_old_header(library):
    old = [library.build(flags=["-O2"]) for _ in range(2)][-1]
    assert old[1]
    scaled = library.build("#define SCALE 7\n" + SOURCE, ["-O2"])
    assert not scaled[1] and b"70" in scaled[0]
    assert not library.build(flags=["-O2", "-fPIC"])[1]
    write(library.header, LIBRARY.replace("2 * held", "9 * held"))
    edited = library.build(flags=["-O2"])
    assert not edited[1] and b"45" in edited[0]


@pytest.mark.parametrize(
    ("before", "more", "flags"),
    [("struct Own {};\n", "", []), ("", "#pragma pack(1)\n", []), ("", "", ["-g"]), ("", "", ["-Werror"])],
)
def test_no_header_is_made_where_it_might_differ(library, before, more, flags):
    append(library.header, more)
    assert [library.build(before + SOURCE, flags)[1] for _ in range(2)] == [False, False]


def test_it_compiles_without_its_folder_and_keeps_within_its_size(library, monkeypatch):
    write(library.kept, "not a folder")
    assert [library.build()[1] for _ in range(2)] == [False, False]
    library.kept.unlink()
    monkeypatch.setattr(precompiled, "_KEPT_BYTES", 100_000)
    assert [library.build(flags=[level])[1] for level in ("-O1", "-O1", "-O2", "-O2")] == [False, True] * 2
    assert len(list(library.kept.glob("*.gch"))) == 1


def test_the_driver_gets_past_a_damaged_header(tmp_path):
    header = write(tmp_path / "torch/include/ATen/heavy.h", LIBRARY + PADDING * 1000)
    source, env = write(tmp_path / "work/k.asc", SOURCE), {"PATH": "/usr/bin:/bin", "FARM_HOST_HEADERS": tmp_path / "h"}

    def driver():
        argv = [*host.driver_command(), f"-I{header.parents[1]}", "-c", "k.asc"]
        return subprocess.run(argv, cwd=source.parent, env=env, capture_output=True, text=True)

    assert driver().returncode == 0
    [counter] = tmp_path.glob("h/*.gch.uses")
    made = write(counter.with_suffix(""), "damaged")
    assert (driver().returncode, made.exists()) == (0, False)


DECLARATIONS = b"""
# 1 "/lib/torch/include/c10/all.h"
namespace c10 {
struct Tensor { int add(int) const; int mul(int) const; };
inline int helper(int a = {}) { /*helper*/ }
inline int helper(char);
inline int Tensor::add(int) const { return /*add*/ helper(); }
inline int Tensor::mul(int) const { return /*mul*/ 0; }
inline int helper(char) { /*overload*/ }
namespace later { inline int helper(long) { /*unseen*/ } }
inline int sum(Tensor) { /*sum*/ }
struct Graph { Graph() : a{1}, b{2} {} /*Graph*/ };
bool operator==(const Graph& one, const Graph& other) { /*equal*/ }
template <class Graph> bool operator+(Graph, int) { /*generic*/ }
struct Registrar { /*Registrar*/ };
static Registrar registered(/*variable*/ 1);
__attribute__((constructor)) static void start() { /*constructor*/ }
}
namespace std { template <> struct hash<c10::Graph> { /*hash*/ }; }
inline int global() { /*global*/ }
"""


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('int sum; const char* text = "c10::Graph";', ""),
        ("t.add(1);", "add helper overload"),
        ("sum(t);", "sum"),
        ("own::sum(own::Graph());", ""),
        ("using T = c10::Tensor; auto f = &T::add; auto g = ::c10::sum;", "add helper overload sum"),
        ("c10::Graph g;", "Graph equal hash"),
        ("using namespace c10; Graph g; auto f = sum;", "Graph equal hash sum"),
        ("auto f = global;", "global"),
    ],
)
def test_what_a_source_can_reach_of_torch_stays(source, expected):
    # The tags become literals, which name nothing.
    text = DECLARATIONS.replace(b"/*", b'"@').replace(b"*/", b'"')
    left = without_unnamed(text, index_of(text), source.encode())
    tags = {part.partition(b'"')[0].decode() for part in left.split(b'"@')[1:]}
    assert tags == {"generic", "Registrar", "variable", "constructor", *expected.split()}
    assert left.count(b"\n") == text.count(b"\n")


CLASSES = b"""
# 1 "/lib/torch/include/c10/all.h"
namespace c10 {
struct Later;
using Handle = Later*;
struct Base { virtual int kind() const; virtual void take(Handle); };
struct Box : Base {
  bool operator!=(const Box&) const { return /*operator*/ wanted(); }
 private:
  int kind() const { /*overrider*/ }
  bool wanted() const { /*wanted*/ }
  int unwanted() const { /*unwanted*/ }
  static int passed() { /*passed*/ }
  int (*callback)() = /*field*/ passed;
 public:
  void put(const Later&);
  Handle open();
};
template <class T> int visit(T one) { return one.inspect() + describe(one) + T::make(); }
struct Later { int tag = /*Later*/; int inspect() { /*inspect*/ } static int make() { /*make*/ } };
inline int describe(const Later&) { /*describe*/ }
template <class T, class = void> struct Traits {};
template <class T> struct Traits<T, std::enable_if_t<std::is_base_of_v<c10::Later, T>>> { /*derived*/ };
template <class T> struct Traits<T, std::enable_if_t<!std::is_same_v<Later, T>>> { /*others*/ };
struct Outer { struct Inner { int late(); }; friend int befriended(int); int use() { return befriended(1); } };
inline int Outer::Inner::late() { /*nested*/ }
inline int befriended(int) { /*friend*/ }
template <class T> int size_of();
inline int measure() { return size_of<int>(); }
template <> inline int size_of<int>() { /*specialised*/ }
inline Later& operator<<(Later& to, const Box&) { /*shift*/ }
}
"""
BOX = "operator overrider wanted passed field"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("c10::Box box;", BOX),
        ("c10::Box box; box.unwanted();", f"{BOX} unwanted"),
        ("c10::Box box; box.put(1);", f"{BOX} Later shift"),
        ("c10::Box box; box.open()->inspect();", f"{BOX} Later shift inspect"),
        ("c10::Box box; box.take(0);", f"{BOX} Later shift"),
        ("c10::visit(1);", ""),
        ("c10::Outer::Inner().late();", "nested"),
        ("c10::Outer().use();", "nested friend"),
        ("c10::measure();", "specialised"),
        ("c10::visit(c10::Later());", f"Later inspect make describe shift {BOX}"),
        ("c10::Traits<int> traits;", f"others Later derived shift {BOX}"),
    ],
)
def test_a_class_keeps_what_can_be_called_unnamed_and_is_defined_only_where_that_matters(source, expected):
    text = CLASSES.replace(b"/*", b'"@').replace(b"*/", b'"')
    left = without_unnamed(text, index_of(text), source.encode())
    assert {part.partition(b'"')[0].decode() for part in left.split(b'"@')[1:]} == set(expected.split())
    assert (b"private:" in left and b"public:" in left) == ("field" in expected)


RIVALS = """\
#pragma once
#include <functional>
#include <set>
namespace c10 {
template <class T> struct hash {};
struct set {};
struct index {};
enum class Kind { one };
template <class T> struct View { View(const T&) {} };
using Sizes = View<int>;
inline int count(Sizes) { return 1; }
namespace inner { inline int width(Kind) { return 1; } }
using inner::width;
inline int scale(int) { return 1; }
struct Tensor { int bytes() const { return 1; } };
int named(int);
[[deprecated("old")]] int marked();
inline int call_named() { return named(0); }
inline int call_marked() { return marked(); }
inline int named(int index) { return 1; }
inline int marked() { return 1; }
namespace first { struct Node { int run(); }; }
struct Node { virtual int run(); };
inline int Node::run() { return 1; }
template <class T> struct Is { static const int value = 0; };
template <class T> struct Is<std::set<T>> { static const int value = 1; };
}
namespace std { template <> struct hash<c10::Kind> { size_t operator()(c10::Kind) const { return 1; } }; }
"""
FALLBACKS = """
template <class T> int count(T) { return 0; }
template <class T> int width(T) { return 0; }
inline int scale(long) { return 0; }
inline int bytes() { return 0; }
"""


@pytest.mark.parametrize(
    "source",
    [
        "int f() { return std::hash<c10::Kind>()(c10::Kind::one); }",
        "int f() { return count(c10::Sizes(1)); }",
        "int f() { return width(c10::Kind::one); }",
        "struct Own : c10::Tensor { int own() { return bytes(); } }; int f() { return Own().own(); }",
        "int f() { return c10::Is<std::set<int>>::value; }",
        "int f() { return c10::call_named(); }",
        "int f() { return c10::call_marked(); }",
        "int f() { return !!new c10::Node; }",
    ],
)
def test_nothing_else_takes_the_place_of_what_is_left_out(library, source):
    write(library.header, RIVALS)
    assert_torchs_is_chosen(library, FALLBACKS + source)


def test_a_leading_header_may_open_a_namespace_of_torch_for_the_source(library):
    other = write(library.folder / "other.h", "using namespace c10;\n")
    write(library.header, f'{RIVALS}#include "{other}"\n')
    assert_torchs_is_chosen(library, FALLBACKS + "int f() { return scale(1); }")


def test_a_later_system_header_may_use_torch(library):
    other = write(library.folder / "other.h", '#pragma GCC system_header\n#include "code.h"\n')
    write(library.folder / "code.h", "using namespace c10;\nint f() { return scale(1); }\n")
    write(library.header, RIVALS)
    assert_torchs_is_chosen(library, f'{FALLBACKS}#include "{other}"')


def assert_torchs_is_chosen(library, source):
    """Run `f`, which gives 1 if it reaches what torch declares. With -Werror nothing is left out."""
    for flags in (["-Werror"], []):
        code, _ = library.build(f"#include <ATen/heavy.h>\n{source}\nint main() {{ return f(); }}\n", ["-w", *flags])
        subprocess.run(["g++", "-x", "assembler", "-", "-lstdc++", "-o", "program"], input=code, check=True)
        assert subprocess.run(["./program"]).returncode == 1


@pytest.mark.parametrize(("path", "is_read"), [("/usr/src/app/ops.h", True), ("/usr/include/stdlib.h", False)])
def test_only_the_systems_own_headers_are_taken_to_call_nothing_of_torch(path, is_read):
    text = DECLARATIONS.replace(b"/*", b'"@').replace(b"*/", b'"')
    text += b'# 1 "%s"\nint own() { return c10::sum({}); }\n' % path.encode()
    assert (b"@sum" in without_unnamed(text, index_of(text), b"")) == is_read
