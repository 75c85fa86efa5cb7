"""
Checksummed, seekable record shards for training data.

Start with [`Recshard.open`](@ref) and [`Recshard.Writer`](@ref). The package calls the C library
`librecshard_c`, which must be on the loader's path or be named by `RECSHARD_LIBRARY`.
"""
module Recshard

using Dates, Serialization

export batches, epoch, scan

include("library.jl")
include("arrays.jl")
include("fields.jl")
include("recipe.jl")
include("dataset.jl")
include("views.jl")
include("iterators.jl")
include("mix.jl")
include("batches.jl")
include("writer.jl")
include("checks.jl")

end
