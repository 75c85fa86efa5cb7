"Checks every byte of the dataset at `path` and of its parity, and throws the first problem."
function validate(path::AbstractString)::Nothing
    check(@ccall library.recshard_validate(path::Cstring)::Cint)
    nothing
end

"Stores `parity` beside the dataset at `path`. Any one file up to that share may then be lost."
function protect(path::AbstractString; parity::Union{AbstractString,Real} = "10%")::Nothing
    check(@ccall library.recshard_protect(path::Cstring, string(parity)::Cstring)::Cint)
    nothing
end

"Puts damaged files back from the parity. If some are beyond that, it restores the others and throws."
function restore(path::AbstractString)::Nothing
    check(@ccall library.recshard_restore(path::Cstring)::Cint)
    nothing
end
