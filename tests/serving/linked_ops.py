"""Ops that the stock TF Serving links, by their group in tensorflow/core/kernels/BUILD.

The server's `server_lib` (tensorflow_serving/model_servers/BUILD) depends on
`//tensorflow/core:tensorflow`, and so on `all_kernels`, which has each of these groups on every
platform. Add an op only if its kernel is in one of that target's unconditional groups.
"""

GROUPS = {
    "array": """BroadcastTo ConcatV2 Const EnsureShape ExpandDims Fill GatherNd GatherV2 Identity
        IdentityN LowerBound OneHot OnesLike Pack Pad PadV2 Placeholder Rank Reshape ReverseV2 Shape
        Size Slice Split SplitV Squeeze StopGradient StridedSlice Tile Transpose Unique Unpack
        UpperBound Where ZerosLike""",
    "io": "MergeV2Checkpoints RestoreV2 SaveV2 ShardedFilename",
    "logging": "Assert",
    "math": """Abs AddN AddV2 All Any BatchMatMulV2 BitwiseXor Cast Cumsum DivNoNan Equal Exp Expm1
        FloorDiv FloorMod Greater GreaterEqual IsFinite IsNan Less LessEqual Log Log1p LogicalAnd
        LogicalNot LogicalOr MatMul Max Maximum Mean Min Minimum Mul Neg NotEqual Range RealDiv
        Rsqrt SegmentMax SegmentSum Select SelectV2 Sigmoid Sign Sqrt Square Sub Sum Tanh
        UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentSum""",
    "nn": "BiasAdd Relu Softmax TopKV2",
    "parsing": "ParseExampleV2",
    "partitioned_function_ops": "PartitionedCall StatefulPartitionedCall",
    "ragged_ops": "RaggedRange",
    "required": "NoOp",
    "resource_variable_ops": """AssignVariableOp DisableCopyOnRead ReadVariableOp ResourceGather
        VarHandleOp""",
    "rnn_ops": "GRUBlockCell",
    "sparse": "SparseTensorDenseMatMul",
    "state": "ScatterNd TensorScatterAdd TensorScatterUpdate",
    "string": "StaticRegexFullMatch StringJoin StringToHashBucketFast",
}
LINKED = {op for ops in GROUPS.values() for op in ops.split()}
