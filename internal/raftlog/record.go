package raftlog

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

func varintField(message []byte, field protowire.Number) uint64 {
	value, _ := protowire.ConsumeVarint(rawField(message, field, protowire.VarintType))
	return value
}

// nextRecord takes a frame off the log: a word that holds a length and a padding, and then both.
func nextRecord(log []byte) (record, rest []byte) {
	word, n := protowire.ConsumeFixed64(log)
	if n < 0 {
		return nil, nil
	}
	log = log[n:]
	length, padding := word&(1<<56-1), word>>56&7
	if length+padding > uint64(len(log)) {
		return nil, nil
	}
	return log[:length], log[length+padding:]
}

// bytesField unwraps the envelopes whose generated types only the etcd server's module has.
func bytesField(message []byte, field protowire.Number) []byte {
	value, _ := protowire.ConsumeBytes(rawField(message, field, protowire.BytesType))
	return slices.Clip(value)
}

// rawField returns the message from a field's value on, or nil.
func rawField(message []byte, field protowire.Number, as protowire.Type) []byte {
	for len(message) > 0 {
		number, kind, n := protowire.ConsumeField(message)
		if n < 0 {
			return nil
		}
		if number == field && kind == as {
			return message[protowire.SizeTag(number):]
		}
		message = message[n:]
	}
	return nil
}
