"""External repositories, all made from what is installed: Bazel downloads nothing."""

_NATIVE_CC = "\n".join([
    "def {0}(**kw): native.{0}(**kw)".format(rule)
    for rule in ["cc_library", "cc_toolchain", "cc_toolchain_suite"]
])

# Bazel's built-in files load these three repositories, and use no more of them than this.
_STAND_INS = {
    "bazel_skylib": {"BUILD": "", "bzl_library.bzl": "def bzl_library(**kw): pass"},
    "rules_cc": {"cc/BUILD": "", "cc/defs.bzl": _NATIVE_CC},
    "rules_python": {"python/BUILD": "", "python/defs.bzl": "def py_binary(**kw): pass\ndef py_test(**kw): pass"},
}

def _files_impl(ctx):
    for path, content in ctx.attr.files.items():
        ctx.file(path, content)

_files = repository_rule(_files_impl, attrs = {"files": attr.string_dict()})

def _required_env(ctx, name):
    return ctx.getenv(name) or fail(name + " is not set: start Bazel as `tools/dev bazel`")

# A copy, as a link would dangle in the Arm build's and the fuzzer's folders once a checkout has moved.
def _write_build(ctx, template, substitutions = {}):
    ctx.watch(template)
    ctx.template("BUILD", template, substitutions)

def _conda_impl(ctx):
    prefix = _required_env(ctx, "ISKRA_ENV")
    ctx.symlink(prefix + "/include", "include")
    abseil = sorted([
        "-l" + file.basename[len("lib"):-len(".so")]
        for file in ctx.path(prefix + "/lib").readdir()
        if file.basename.startswith("libabsl_") and file.basename.endswith(".so")
    ])
    _write_build(ctx, Label(":conda.BUILD"), {"%{abseil}": " ".join(abseil), "%{prefix}": prefix})

_conda = repository_rule(_conda_impl)

def _first_existing(ctx, root, folders, file):
    for folder in folders:
        if ctx.path("{}/{}/{}".format(root, folder, file)).exists:
            return "{}/{}".format(root, folder)
    fail("no {} under {}".format(file, root))

def _cuda_impl(ctx):
    root = _required_env(ctx, "CUDA_HOME")
    targets = ["targets/x86_64-linux", "targets/sbsa-linux"]
    include = _first_existing(ctx, root, [t + "/include" for t in targets] + ["include"], "cuda_runtime.h")
    lib = _first_existing(ctx, root, [t + "/lib" for t in targets] + ["lib64"], "libcudart_static.a")
    ctx.symlink(include, "include")
    ctx.symlink(lib + "/libcudart_static.a", "libcudart_static.a")

    # nvcc finds its helpers beside its real path, so a sandbox link to it would not work.
    script = '#!/bin/sh\nexec "{}/bin/nvcc" -ccbin "{}" "$@"\n'
    ctx.file("nvcc", script.format(root, _required_env(ctx, "NVCC_CCBIN")), executable = True)
    _write_build(ctx, Label(":cuda.BUILD"))

_cuda = repository_rule(_cuda_impl)

# The build fails if a part of the patch no longer applies.
def _xgrammar_impl(ctx):
    ctx.extract(_required_env(ctx, "ISKRA_XGRAMMAR"))
    ctx.patch(Label(":xgrammar.patch"), strip = 1)
    _write_build(ctx, Label(":xgrammar.BUILD"))

_xgrammar = repository_rule(_xgrammar_impl)

def _web_libraries_impl(ctx):
    ctx.extract(_required_env(ctx, "ISKRA_WEB_LIBRARIES"))
    _write_build(ctx, Label(":web_libraries.BUILD"))

_web_libraries = repository_rule(_web_libraries_impl)

def iskra_repositories():
    """Declares @conda, @cuda, @xgrammar, @web_libraries and the stand-ins."""
    for name, files in _STAND_INS.items():
        _files(name = name, files = files)
    _conda(name = "conda")
    _cuda(name = "cuda")
    _xgrammar(name = "xgrammar")
    _web_libraries(name = "web_libraries")
