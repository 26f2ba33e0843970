// Streams, events and graphs. Work is done when it is asked for, unless its stream is being captured; see streams.py.
#pragma once
#pragma clang system_header

inline cudaError_t cudaStreamCreate(cudaStream_t* stream) { return lt::give(stream, lt::new_handle<cudaStream_t>()); }
inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return cudaStreamCreate(stream); }
inline cudaError_t cudaStreamCreateWithPriority(cudaStream_t* made, unsigned, int) { return cudaStreamCreate(made); }
inline cudaError_t cudaStreamGetPriority(cudaStream_t, int* priority) { return lt::give(priority, 0); }
inline cudaError_t cudaStreamGetFlags(cudaStream_t, unsigned* flags) { return lt::give(flags, cudaStreamDefault); }
inline cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) { return lt::give(id, size_t(stream)); }
inline cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  lt::give(least, 0);
  return lt::give(greatest, -5);
}
inline cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  if (lt::ask("graph_of", stream)) return lt::call("capture_host_function", stream, function, data);
  function(data);
  return cudaSuccess;
}
inline cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t function, void* data, unsigned) {
  function(stream, cudaSuccess, data);
  return cudaSuccess;
}
LT_NOTHING_TO_DO(cudaStreamDestroy, cudaStream_t) LT_NOTHING_TO_DO(cudaStreamSynchronize, cudaStream_t)
LT_NOTHING_TO_DO(cudaStreamQuery, cudaStream_t)
LT_NOTHING_TO_DO(cudaStreamSetAttribute, cudaStream_t, cudaStreamAttrID, const cudaStreamAttrValue*)
LT_NOTHING_TO_DO(cudaStreamAttachMemAsync, cudaStream_t, void*, size_t, unsigned)

inline cudaError_t cudaEventCreate(cudaEvent_t* event) { return lt::give(event, lt::new_handle<cudaEvent_t>()); }
inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return cudaEventCreate(event); }
inline cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return lt::call("cudaEventRecord", event, stream);
}
inline cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
  return cudaEventRecord(event, stream);
}
inline cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return lt::call("cudaStreamWaitEvent", stream, event);
}
inline cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t, cudaEvent_t) {
  *milliseconds = 1;
  return lt::call("not_checked", "CUDA's timers", "cudaEventElapsedTime, which always says 1 ms", nullptr);
}
LT_NOTHING_TO_DO(cudaEventDestroy, cudaEvent_t) LT_NOTHING_TO_DO(cudaEventQuery, cudaEvent_t)
LT_NOTHING_TO_DO(cudaEventSynchronize, cudaEvent_t)

inline cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return lt::call("cudaStreamBeginCapture", stream);
}
inline cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return lt::call("cudaStreamEndCapture", stream, graph);
}
inline cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return lt::give(status, lt::ask("graph_of", stream) ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone);
}
inline cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                                            cudaGraph_t* graph, const cudaGraphNode_t** nodes, size_t* count) {
  const long captured = lt::ask("graph_of", stream);
  if (captured && nodes) return lt::call("unsupported", "the nodes of a graph that is being captured");
  lt::give(id, captured), lt::give(graph, cudaGraph_t(captured)), lt::give(count, 0);
  return cudaStreamIsCapturing(stream, status);
}
LT_NOTHING_TO_DO(cudaThreadExchangeStreamCaptureMode, cudaStreamCaptureMode*)

inline cudaError_t cudaGraphInstantiate(cudaGraphExec_t* made, cudaGraph_t graph, unsigned long long) {
  *made = lt::new_handle<cudaGraphExec_t>();
  return lt::call("copy_graph", *made, graph);
}
inline cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* made, cudaGraph_t graph, unsigned long long flags) {
  return cudaGraphInstantiate(made, graph, flags);
}
inline cudaError_t cudaGraphClone(cudaGraph_t* made, cudaGraph_t graph) {
  *made = lt::new_handle<cudaGraph_t>();
  return lt::call("copy_graph", *made, graph);
}
inline cudaError_t cudaGraphExecUpdate(cudaGraphExec_t old, cudaGraph_t graph, cudaGraphExecUpdateResultInfo* result) {
  lt::give(result, cudaGraphExecUpdateResultInfo{});
  return lt::call("copy_graph", old, graph);
}
inline cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return nodes ? lt::call("unsupported", "the nodes of a graph") : lt::call("count_nodes", graph, count);
}
inline cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  return lt::call("cudaGraphLaunch", graph, stream);
}
inline cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return lt::call("destroy_graph", graph); }
inline cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) { return lt::call("destroy_graph", graph); }
LT_NOTHING_TO_DO(cudaGraphUpload, cudaGraphExec_t, cudaStream_t)
