using Dates, Distributed, Recshard, Test

const TESTDATA = joinpath(@__DIR__, "..", "..", "..", "testdata")

golden(name; options...) = Recshard.open(joinpath(TESTDATA, name); options...)
fresh() = joinpath(mktempdir(), "dataset")

function thrown(action)
    try
        action()
    catch error
        return error
    end
end

function tally(records)
    total = UInt32(0)
    for record in records
        bytes = record isa String ? codeunits(record) : record
        total = foldl((sum, byte) -> sum * UInt32(31) + byte, bytes; init = total)
        total = total * UInt32(31) + UInt32(length(bytes) + 1)
    end
    "$(length(records)) $(string(total; base = 16, pad = 8))"
end

damage(error) = "$(error.kind) $(basename(error.file))"

function describe(name)
    failure = thrown(() -> (golden(name); nothing))
    isnothing(failure) || return "$name $(damage(failure))"
    dataset, got, scanned = golden(name), [], []
    for index in eachindex(dataset)
        failure = thrown(() -> (push!(got, dataset[index]); nothing))
        isnothing(failure) || failure.kind == :corrupt || throw(failure)
    end
    failure = thrown(() -> foreach(record -> push!(scanned, record), dataset))
    ending = isnothing(failure) ? "end" : "$(damage(failure)) $(first(failure.records) - 1)"
    "$name len $(length(dataset)) get $(tally(got)) scan $(tally(scanned)) $ending"
end

@testset "Recshard" begin
    @testset "golden and damaged files" begin
        lines = filter(!startswith("#"), readlines(joinpath(TESTDATA, "conformance.txt")))
        @test length(lines) > 10
        @test [describe(first(split(line))) for line in lines] == lines
    end

    @testset "a dataset is a vector" begin
        origin = golden("origin")
        @test origin isa AbstractVector{Vector{UInt8}}
        @test origin[1] == [] && origin[3] == b"before\0after" && origin[end] == []
        @test origin[[3, 1, 3]] == [origin[3], [], origin[3]] && origin[2:3] == collect(origin)[2:3]
        @test origin[isodd.(1:7)] == origin[1:2:7] && isempty(origin[Int[]])
        @test collect(scan(origin, 3:4)) == origin[3:4] && deepcopy(origin) == origin
        @test_throws BoundsError origin[8]
        @test_throws BoundsError origin[[0]]
        copy = Recshard.Writer(writer -> foreach(record -> write(writer, record), origin), fresh(); shards = 2)
        @test copy == origin && copy.digest == origin.digest
        @test thrown(() -> Recshard.open(fresh())).kind == :io
        @test thrown(() -> golden("origin"; thread = 1)).kind == :invalid_argument
    end

    @testset "fields" begin
        record = Dict(
            "null" => nothing, "flag" => true, "low" => typemin(Int64), "high" => typemax(UInt64),
            "real" => 0.5, "text" => "a\0é", "bytes" => UInt8[0, 1], "list" => Any[1, "two", Any[]],
            "map" => Dict("inner" => Float32[1 2 3; 4 5 6]), "cube" => reshape(Int16.(1:24), 2, 3, 4),
            "mask" => [true, false], "none" => zeros(0, 3), "day" => Date(2020, 2, 29), "wait" => Second(5),
            "times" => [DateTime(1969, 7, 20, 20, 17), missing], "complex" => 1.0 + 2im,
            "ticks" => Recshard.Ticks{Symbol("M8[ns]")}(1_500_000),
        )
        dataset = Recshard.Writer(fresh(); metadata = Dict("a" => "b")) do writer
            write(writer, record)
            @test thrown(() -> write(writer, (; pair = 1 // 2))).kind == :invalid_record
            write(writer, (; x = Float32[1 2 3; 4 5 6]))
        end
        @test isequal(dataset[1], record) && typeof(dataset[1]["cube"]) == Array{Int16,3}
        @test DateTime(dataset[1]["ticks"]) == DateTime(1970, 1, 1, 0, 0, 0, 1)
        @test Recshard.metadata(dataset, "a") == b"b" && isnothing(Recshard.metadata(dataset, "b"))

        # The record of SPEC.md's rules: x is float32 of shape (2, 3), row after row.
        stored = [b"\x01x\x08\x1e\x02f4\x02\x02\x03"; reinterpret(UInt8, Float32.(1:6))]
        @test Recshard.Writer(writer -> write(writer, stored), fresh(); encoding = "fields")[1] == dataset[2]
        @test Recshard.decode_array("U2", [2], collect(reinterpret(UInt8, UInt32[233, 0, 97, 98]))) == ["é", "ab"]
        @test all(record -> record isa Dict{String,Any}, golden("v1/fields"))
    end

    @testset "a block that throws writes nothing" begin
        path, escaped = fresh(), Ref{Any}()
        @test_throws DivideError Recshard.Writer(writer -> (escaped[] = writer; write(writer, "a"); 1 ÷ 0), path)
        @test !ispath(path) && thrown(() -> write(escaped[], "b")).kind == :invalid_argument
        @test isempty(Recshard.Writer(identity, path))
        @test thrown(() -> Recshard.Writer(identity, path)).kind == :already_exists
    end

    @testset "epochs" begin
        dataset = golden("v1/dataset")
        indices(pass) = [pass.index for _ in pass]
        order = indices(epoch(dataset; seed = 7))
        @test order[1:4] == [355, 1034, 892, 310] && sort(order) == eachindex(dataset)
        @test collect(epoch(dataset; seed = 7, rank = 1, world_size = 2)) == dataset[order[2:2:end]]
        pass = epoch(dataset; seed = 7, world_size = 4)
        foreach(identity, Iterators.take(pass, 10))
        @test Recshard.remaining(pass) == 290
        @test indices(epoch(dataset; resume = Recshard.state(pass))) == order[41:end]
    end

    @testset "skipping damage and healing it" begin
        dataset = golden("damaged/flipped.recs"; skip_damaged = true)
        records = scan(dataset)
        @test length(collect(records)) == 59 && only(Recshard.gaps(records)).records == 22:22
        @test thrown(() -> foreach(identity, dataset)).records == 22:22
        path = fresh()
        Recshard.Writer(writer -> write(writer, "a"), path; parity = "100%")
        rm(joinpath(path, "data-00000-of-00001.recs"))
        @test thrown(() -> Recshard.validate(path)).kind == :corrupt
        Recshard.restore(path)
        @test isnothing(Recshard.validate(path)) && Recshard.open(path) == ["a"]
    end

    @testset "workers" begin
        worker = only(addprocs(1; exeflags = "--project=$(Base.active_project())"))
        @everywhere [worker] using Recshard
        dataset = golden("damaged/flipped.recs")
        @test remotecall_fetch(getindex, worker, dataset, 1:21) == dataset[1:21]
        error = thrown(() -> remotecall_fetch(collect, worker, dataset)).captured.ex
        @test (error.kind, basename(error.file), error.records) == (:corrupt, "flipped.recs", 22:22)

        path = fresh()
        dataset = Recshard.Writer(writer -> write(writer, "old"), path)
        Recshard.Writer(writer -> write(writer, "new"), path; overwrite = true)
        @test thrown(() -> remotecall_fetch(first, worker, dataset)).captured.ex.kind == :changed
        rmprocs(worker)
    end
end
