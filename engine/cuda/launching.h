// What executors need to launch their work and to read its results.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/status_macros.h"
#include "engine/cuda/resources.h"

namespace iskra {

// Pinned memory that grows with what it must hold. The GPU must be done with it before each Fill.
template <typename T>
class Staging {
 public:
  absl::StatusOr<T*> Reserve(size_t count) {
    if (count > capacity_ || memory_ == nullptr) {
      capacity_ = std::max(2 * count, (64 << 10) / sizeof(T));
      ASSIGN_OR_RETURN(memory_, AllocatePinned(static_cast<int64_t>(capacity_ * sizeof(T))));
    }
    return reinterpret_cast<T*>(memory_.get());
  }

  absl::StatusOr<T*> Fill(const std::vector<T>& items) {
    ASSIGN_OR_RETURN(T * data, Reserve(items.size()));
    std::ranges::copy(items, data);
    return data;
  }

  absl::Status Upload(const std::vector<T>& items, T* to, cudaStream_t stream) {
    ASSIGN_OR_RETURN(const T* data, Fill(items));
    cudaMemcpyAsync(to, data, items.size() * sizeof(T), cudaMemcpyHostToDevice, stream);
    return absl::OkStatus();
  }

 private:
  PinnedMemory memory_;
  size_t capacity_ = 0;
};

// Waits for the stream.
template <typename T>
absl::StatusOr<std::vector<T>> Download(const T* from, size_t count, cudaStream_t stream) {
  std::vector<T> values(count);
  cudaMemcpyAsync(values.data(), from, count * sizeof(T), cudaMemcpyDeviceToHost, stream);
  cudaStreamSynchronize(stream);
  RETURN_IF_ERROR(CudaStatus(cudaGetLastError(), "reading a step's results"));
  return values;
}

// Replays the latest shapes of step from CUDA graphs.
class GraphCache {
 public:
  using Key = std::array<int, 4>;

  // `launch` must do the same on the stream whenever the key is the same.
  absl::Status Launch(const Key& key, cudaStream_t stream, absl::FunctionRef<void()> launch) {
    // CUDA frees a graph that is still running once it ends.
    if (shapes_.size() == kMostShapes && !shapes_.contains(key))
      shapes_.erase(std::ranges::min_element(shapes_, {}, [](auto& entry) { return entry.second.last_use; }));
    Shape& shape = shapes_[key];
    shape.last_use = ++uses_;
    if (shape.graph == nullptr) {
      if (shapes_.size() == kMostShapes && ++shape.uses <= kUsesBeforeGraph) {
        launch();
        return absl::OkStatus();
      }
      ASSIGN_OR_RETURN(shape.graph, Capture(stream, launch));
    }
    cudaGraphLaunch(shape.graph.get(), stream);
    return absl::OkStatus();
  }

 private:
  // Each kernel of a graph takes about 5 KiB on the GPU and as much on the host. No budget counts that, and
  // the driver keeps the most that was ever in use, even after cudaDeviceGraphMemTrim.
  static constexpr size_t kMostShapes = 16;
  // Once shapes displace each other, many are forgotten before they would repay their recording.
  static constexpr int kUsesBeforeGraph = 3;

  struct Shape {
    GraphExec graph;
    int64_t uses = 0;
    int64_t last_use = 0;
  };

  static absl::StatusOr<GraphExec> Capture(cudaStream_t stream, absl::FunctionRef<void()> launch) {
    RETURN_IF_ERROR(
        CudaStatus(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "recording a step"));
    launch();
    cudaGraph_t graph = nullptr;
    RETURN_IF_ERROR(CudaStatus(cudaStreamEndCapture(stream, &graph), "recording a step"));
    cudaGraphExec_t exec = nullptr;
    const cudaError_t error = cudaGraphInstantiate(&exec, graph);
    cudaGraphDestroy(graph);
    RETURN_IF_ERROR(CudaStatus(error, "recording a step"));
    return GraphExec(exec);
  }

  std::map<Key, Shape> shapes_;
  int64_t uses_ = 0;
};

}  // namespace iskra
