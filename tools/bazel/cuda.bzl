"""cuda_library: compiles .cu files with nvcc for the architectures in --cuda_archs."""

FlagInfo = provider("The value of a build flag.", fields = ["value"])

def _flag_impl(ctx):
    return [FlagInfo(value = ctx.build_setting_value)]

string_list_flag = rule(_flag_impl, build_setting = config.string_list(flag = True))
bool_flag = rule(_flag_impl, build_setting = config.bool(flag = True))

def _objects_impl(ctx):
    context = ctx.attr.headers[CcInfo].compilation_context
    objects = []
    for source in ctx.files.srcs:
        for variant in ctx.attr.variants or [""]:
            out = ctx.actions.declare_file("_objs/{}/{}{}.pic.o".format(ctx.label.name, source.basename, variant))
            args = ctx.actions.args()
            args.add_all(["-c", source, "-o", out, "-I."])
            args.add_all(["-std=c++20", "-O3", "-Xcompiler=-fPIC", "--expt-relaxed-constexpr", "-Werror=all-warnings"])

            # Without contraction, two instantiations of one expression cannot round differently.
            args.add_all(["-fmad=false", "-Xcompiler=-ffp-contract=off"])
            if variant:
                args.add("-DISKRA_VARIANT=" + variant)
            for arch in ctx.attr._archs[FlagInfo].value:
                args.add("-gencode=arch=compute_{0},code=sm_{0}".format(arch))
            ctx.actions.run(
                executable = ctx.file._nvcc,
                arguments = [args],
                inputs = depset([source], transitive = [context.headers]),
                outputs = [out],
                mnemonic = "Nvcc",
                progress_message = "Compiling {} {}".format(source.short_path, variant),
                use_default_shell_env = True,
            )
            objects.append(out)
    return [DefaultInfo(files = depset(objects))]

_objects = rule(
    _objects_impl,
    attrs = {
        "headers": attr.label(providers = [CcInfo]),
        "srcs": attr.label_list(allow_files = [".cu"]),
        "variants": attr.string_list(),
        "_archs": attr.label(default = ":cuda_archs"),
        "_nvcc": attr.label(default = "@cuda//:nvcc", allow_single_file = True),
    },
)

def cuda_library(name, srcs, hdrs = [], deps = [], variants = [], **kwargs):
    """A C++ library of CUDA sources.

    Args:
      name: The library's name.
      srcs: Its .cu files. They are C++20, the most that nvcc 13.0 takes, and so are the headers that they include:
        the project's and CUDA's, and no other library's.
      hdrs: Its headers.
      deps: C++ and CUDA libraries.
      variants: If given, each source is compiled once per entry, with ISKRA_VARIANT defined as that entry.
      **kwargs: Passed to cc_library.
    """
    native.cc_library(name = name + "_headers", textual_hdrs = hdrs, deps = deps + ["@cuda//:runtime"])
    _objects(name = name + "_objects", srcs = srcs, headers = name + "_headers", variants = variants)
    native.cc_library(name = name, srcs = [name + "_objects"], deps = [name + "_headers"], linkstatic = True, **kwargs)
