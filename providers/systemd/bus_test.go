package systemd

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/godbus/dbus/v5"
)

// Older versions of godbus panic, in a goroutine of their own, if the stream ends in the padding after a header.
func TestAStreamThatEndsAnywhereIsAnError(t *testing.T) {
	sent := &dbus.Message{Type: dbus.TypeMethodReply, Body: []any{"active"}, Headers: map[dbus.HeaderField]dbus.Variant{
		dbus.FieldReplySerial: dbus.MakeVariant(uint32(1)),
		dbus.FieldSignature:   dbus.MakeVariant(dbus.SignatureOf("")),
		dbus.FieldSender:      dbus.MakeVariant(":1.1"),
	}}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		// Fields are encoded in any order, and only some orders leave padding.
		for range 30 {
			var wire bytes.Buffer
			if err := sent.EncodeTo(&wire, order); err != nil {
				t.Fatal(err)
			}
			for cut := range wire.Len() + 1 {
				got, err := dbus.DecodeMessage(bytes.NewReader(wire.Bytes()[:cut]))
				if whole := cut == wire.Len(); whole != (err == nil) || whole && got.Body[0] != "active" {
					t.Fatalf("%d of %d bytes gave %v, %v", cut, wire.Len(), got, err)
				}
			}
		}
	}
}
