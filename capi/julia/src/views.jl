# Views, which are datasets made of other datasets. Making one copies no record.

"The view that `create` makes, given the pointers of the `parents` and a place for its own."
derive(create::Function, parents)::Dataset = Dataset(Recipe(create, nothing, recipes_of(parents)))

recipes_of(datasets) = Recipe[dataset.recipe for dataset in datasets]

"""
    view(dataset, indices)

The records at `indices`, which are a range, a vector of integers or a mask, as a [`Dataset`](@ref).
"""
function Base.view(dataset::Dataset, indices::Union{AbstractVector{<:Integer},Colon})::Dataset
    checkbounds(dataset, indices)
    subset(dataset, only(to_indices(dataset, (indices,))))
end

function subset(dataset::Dataset, indices::OrdinalRange)::Dataset
    start, stop = isempty(indices) ? (0, 0) : (minimum(indices) - 1, maximum(indices))
    stride = Int(step(indices))
    derive((dataset,)) do (parent,), out
        @ccall library.recshard_slice(
            parent::Ptr{Cvoid}, start::UInt64, stop::UInt64, stride::Int64, out::Ref{Ptr{Cvoid}})::Cint
    end
end

function subset(dataset::Dataset, indices::AbstractVector)::Dataset
    numbers = UInt64[index - 1 for index in indices]
    derive((dataset,)) do (parent,), out
        @ccall library.recshard_select(
            parent::Ptr{Cvoid}, numbers::Ptr{UInt64}, length(numbers)::Csize_t,
            out::Ref{Ptr{Cvoid}})::Cint
    end
end

"A view of the same records with only the fields `names`."
function select_columns(dataset::Dataset, names)::Dataset
    texts = field_names(names)
    derive((dataset,)) do (parent,), out
        @ccall library.recshard_select_columns(
            parent::Ptr{Cvoid}, texts::Ptr{Cstring}, length(texts)::Csize_t, out::Ref{Ptr{Cvoid}})::Cint
    end
end

field_names(name::Name) = [String(name)]
field_names(names) = String[String(name) for name in names]

concat(parts) = derive(parts) do pointers, out
    @ccall library.recshard_concat(pointers::Ptr{Ptr{Cvoid}}, length(pointers)::Csize_t, out::Ref{Ptr{Cvoid}})::Cint
end

"""
    vcat(datasets...)

A view of the records of each dataset in turn. They must have one encoding.
"""
Base.vcat(part::Dataset, others::Dataset...) = concat((part, others...))
Base.reduce(::typeof(vcat), parts::AbstractVector{<:Dataset}) = concat(parts)

"A view whose records have the fields of all the datasets, which must be equally long and share no name."
zip(parts::Dataset...) = derive(parts) do pointers, out
    @ccall library.recshard_zip(pointers::Ptr{Ptr{Cvoid}}, length(pointers)::Csize_t, out::Ref{Ptr{Cvoid}})::Cint
end

"""
    Recshard.pack(dataset, field, length; separator, segments)

A view that joins the tokens in `field`, with a `separator` after each document, and cuts them into
records of `length` tokens. The remainder is left out. `segments = true` adds the field "segments",
which numbers each record's documents from 0.
"""
function pack(dataset::Dataset, field::Name, length::Integer; options...)::Dataset
    name, count, texts = String(field), unsigned_argument("length", length), option_texts(options)
    derive((dataset,)) do (parent,), out
        with_options(texts) do list
            @ccall library.recshard_pack(
                parent::Ptr{Cvoid}, name::Cstring, count::UInt64, list::Ptr{Cstring},
                out::Ref{Ptr{Cvoid}})::Cint
        end
    end
end
