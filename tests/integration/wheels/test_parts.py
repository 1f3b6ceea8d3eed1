"""A module's sources as compiles of their own."""

from tests.support.sets import adapted_set, append


def compiled(ran):
    return [task["source"] for task in ran.tasks("compile") if not task["cache_hit"]]


def test_editing_a_kernel_leaves_its_glue_alone_and_the_module_is_that_of_one_command(farm):
    tree = adapted_set(farm.cwd / "ops", ["add"], flags=["-Wl,--as-needed", "-lresolv"])
    # The library is named before the sources, as the vendor names torch's.
    append(tree / "csrc/add.asc", 'extern "C" int ns_get16(const char*);\nint use() { return ns_get16("ab"); }\n')
    first = farm.build("ops", "--arch", "host")
    assert compiled(first) == ["csrc/add.asc", "csrc/pybind11_add.asc"]
    assert first.ran() == 2 * first.ran("link") == [("add", "host")] * 2

    append(tree / "csrc/add.asc", "int more;\n")
    edited = farm.build("ops", "--arch", "host")
    assert (compiled(edited), edited.ran("link")) == (["csrc/add.asc"], [("add", "host")])
    explained = farm("explain", edited.tasks("compile")[0]["id"], expect=0).stdout
    assert "compile ops/add host (csrc/add.asc)" in explained
    assert [line.strip() for line in explained.splitlines()[1:]] == ["csrc/add.asc changed"]

    whole = farm.build("ops", "--arch", "host", env={"FARM_SPLIT": "off"})
    assert (compiled(whole), whole.tasks("link")) == ([None], [])
    assert whole.wheels() == edited.wheels() != first.wheels()


def test_the_self_tests_tree_is_split_for_a_chip_only_when_asked(farm):
    farm.standin("bisheng")
    farm("init", "adapted", "ops", expect=0)
    assert farm.build("ops", "--chip", "910b").tasks("link") == []
    split = farm.build("ops", "--chip", "910b", "--env", "FARM_SPLIT=all")
    assert (len(compiled(split)), len(split.ran("link"))) == (2, 1)
