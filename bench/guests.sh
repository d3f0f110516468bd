# shellcheck shell=bash
# The guests of the benchmark, from the folder benchmarks/guest of OpenVM's repository.
#
#   source bench/guests.sh
#   guest_arguments GUESTS_DIR regex OUT_DIR
#   vortica prove app "${GUEST_ARGUMENTS[@]}"

# shellcheck disable=SC2034
BENCHMARK_SET=(revm_transfer regex fibonacci keccak256_iter kitchen-sink pairing)
# Not to be looked at while tuning.
HELD_OUT=(sha256_iter base64_json)

# Writes the bytes of file $1 to $2, as the JSON form of --input.
write_input_file() {
    local hex
    mkdir -p "$(dirname "$2")" && hex=$(od -An -v -tx1 <"$1" | tr -d ' \n') && [[ -n $hex ]] &&
        printf '{"input": ["0x01%s"]}\n' "$hex" >"$2"
}

# Sets the array GUEST_PROGRAM to the program, config and stacked height of guest $2 under folder $1,
# GUEST_INPUT to its input, and GUEST_ARGUMENTS to both. An input too long for a command line is
# written under folder $3.
guest_arguments() {
    local folder=$1/$2 name=$2 input=$3/inputs/$2.json
    local programs=("$folder"/elf/*.elf)
    if [[ ! -f ${programs[0]} ]]; then
        echo "error: no ELF in $folder/elf; give the folder benchmarks/guest of OpenVM" >&2
        return 1
    fi
    GUEST_PROGRAM=("${programs[0]}" --config "$folder/openvm.toml") GUEST_INPUT=()
    case $name in
    fibonacci) GUEST_INPUT=(--input 0x0100093d0000000000) ;; # the u64 4,000,000
    pairing) GUEST_PROGRAM+=(--log-stacked-height 21) ;;
    regex)
        write_input_file "$folder/regex_email.txt" "$input" || return
        GUEST_INPUT=(--input "$input")
        ;;
    base64_json)
        write_input_file "$folder/json_payload_encoded.txt" "$input" || return
        GUEST_INPUT=(--input "$input")
        ;;
    esac
    GUEST_ARGUMENTS=("${GUEST_PROGRAM[@]}" "${GUEST_INPUT[@]}")
}
