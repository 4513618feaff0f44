// Package engine orders resources, plans them and makes their changes. It knows
// nothing of etcd, hosts or HCL.
package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
)

// A Block is one instance of a block of the configuration: the unit that has a
// status, fails, is retried and is skipped.
type Block struct {
	// Base is Address without its each key. Host is only reported.
	Address, Base, Host string
	// Needs holds Base addresses. Those in the block's own node, or in no node,
	// are ignored. Neighbouring blocks that share one slice cost no more than one.
	Needs         []string
	Retries       int
	RetryDelay    time.Duration
	IgnoreFailure bool
}

// A Node is a resource with the blocks that it plans for.
type Node struct {
	Resource change.Resource
	Blocks   []Block
	// After only orders: a failure there skips nothing here. An entry that would
	// make a cycle, or is not in the graph, is dropped.
	After []*Node
}

// A Graph is a set of nodes in an order without cycles.
type Graph struct {
	// Checked, if set, is called between a check that refused nothing and the first change. It is told whether there is one.
	Checked func(ctx context.Context, changes bool)

	// vertices has each after all that it waits for, otherwise as given.
	vertices []*vertex
}

type vertex struct {
	*Node
	earlier, later []*vertex
	// because names, for an earlier vertex, one need that puts it there.
	because map[*vertex]need
}

type need struct{ address, base string }

// NewGraph orders nodes. Its error names the blocks of a cycle.
func NewGraph(nodes []*Node) (*Graph, error) {
	vertices := make([]*vertex, len(nodes))
	for i, n := range nodes {
		vertices[i] = &vertex{Node: n, because: map[*vertex]need{}}
	}
	linkNeeds(vertices)
	if _, err := sorted(vertices); err != nil {
		return nil, err
	}
	linkAfter(vertices)
	vertices, err := sorted(vertices)
	if err != nil {
		return nil, err
	}
	return &Graph{vertices: vertices}, nil
}

// Nodes returns the nodes in their order.
func (g *Graph) Nodes() []*Node {
	nodes := make([]*Node, len(g.vertices))
	for i, v := range g.vertices {
		nodes[i] = v.Node
	}
	return nodes
}

func (v *vertex) waitFor(other *vertex, why need) {
	if _, linked := v.because[other]; linked || other == v {
		return
	}
	v.because[other] = why
	v.earlier = append(v.earlier, other)
	other.later = append(other.later, v)
}

func linkNeeds(vertices []*vertex) {
	holders := map[string][]*vertex{}
	for _, v := range vertices {
		for _, b := range v.Blocks {
			if held := holders[b.Base]; len(held) == 0 || held[len(held)-1] != v {
				holders[b.Base] = append(held, v)
			}
		}
	}
	for _, v := range vertices {
		linked := map[string]bool{}
		for i, b := range v.Blocks {
			if i > 0 && sameSlice(b.Needs, v.Blocks[i-1].Needs) {
				continue
			}
			for _, base := range b.Needs {
				if linked[base] {
					continue
				}
				linked[base] = true
				for _, holder := range holders[base] {
					v.waitFor(holder, need{b.Address, base})
				}
			}
		}
	}
}

func sameSlice(a, b []string) bool {
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0])
}

func linkAfter(vertices []*vertex) {
	byNode := make(map[*Node]*vertex, len(vertices))
	for _, v := range vertices {
		byNode[v.Node] = v
	}
	for _, v := range vertices {
		if len(v.After) == 0 {
			continue
		}
		waiting := map[*vertex]bool{}
		v.markLater(waiting)
		for _, n := range v.After {
			if other := byNode[n]; other != nil && !waiting[other] {
				v.waitFor(other, need{})
			}
		}
	}
}

func (v *vertex) markLater(marked map[*vertex]bool) {
	for _, next := range v.later {
		if !marked[next] {
			marked[next] = true
			next.markLater(marked)
		}
	}
}

func sorted(vertices []*vertex) ([]*vertex, error) {
	var order, path []*vertex
	placed := map[*vertex]bool{}
	var visit func(*vertex) error
	visit = func(v *vertex) error {
		if done, seen := placed[v]; done {
			return nil
		} else if seen {
			return cycleError(path[slices.Index(path, v):])
		}
		placed[v], path = false, append(path, v)
		for _, other := range v.earlier {
			if err := visit(other); err != nil {
				return err
			}
		}
		placed[v], path = true, path[:len(path)-1]
		order = append(order, v)
		return nil
	}
	for _, v := range vertices {
		if err := visit(v); err != nil {
			return nil, err
		}
	}
	return order, nil
}

func cycleError(cycle []*vertex) error {
	links := make([]string, len(cycle))
	for i, v := range cycle {
		why := v.because[cycle[(i+1)%len(cycle)]]
		links[i] = why.address + " needs " + why.base
	}
	return fmt.Errorf("dependency cycle among blocks that are applied together: %s; remove one of these dependencies",
		strings.Join(links, ", and "))
}
