package systemd

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
)

// wholeMessages passes on a D-Bus message only once all of it has arrived. godbus
// panics, in a goroutine of its own, if the stream ends in the padding after a header.
type wholeMessages struct {
	io.WriteCloser
	source *bufio.Reader
	ready  bytes.Reader
}

func framed(stream io.ReadWriteCloser) io.ReadWriteCloser {
	return &wholeMessages{WriteCloser: stream, source: bufio.NewReader(stream)}
}

func (w *wholeMessages) Read(p []byte) (int, error) {
	if w.ready.Len() == 0 {
		frame, err := w.next()
		if err != nil {
			return 0, err
		}
		w.ready.Reset(frame)
	}
	return w.ready.Read(p)
}

// next returns a message, or a line of the authentication, none of which starts with
// the letter of a byte order.
func (w *wholeMessages) next() ([]byte, error) {
	const fixedHeader, longest = 16, 1 << 27
	first, err := w.source.Peek(1)
	if err != nil {
		return nil, err
	}
	var order binary.ByteOrder
	switch first[0] {
	case 'l':
		order = binary.LittleEndian
	case 'B':
		order = binary.BigEndian
	default:
		return w.source.ReadSlice('\n')
	}
	header, err := w.source.Peek(fixedHeader)
	if err != nil {
		return nil, err
	}
	body, fields := uint64(order.Uint32(header[4:])), uint64(order.Uint32(header[12:]))
	size := fixedHeader + (fields+7)&^7 + body
	if size > longest {
		return nil, errors.New("a D-Bus message is too long")
	}
	frame := make([]byte, size)
	_, err = io.ReadFull(w.source, frame)
	return frame, err
}
