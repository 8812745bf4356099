filegroup(
    name = "web_libraries",
    srcs = glob(["files/**"]),
    visibility = ["//visibility:public"],
)
