package sqlite

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/digest"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
)

// One write after a rebuild spoils a page's sums, and a small table has no other page. But it lists its rows' hashes, so that
// the rows which are unchanged can prove a layout: the present position of each former column.

// maxLayouts bounds the layouts that are tried.
const maxLayouts = 300

// likelyLayouts returns those in which columns keep their names, but for the ones whose names are gone and one swap.
func likelyLayouts(was, now *catalog.Table) (layouts [][]int) {
	var complete func(layout []int)
	complete = func(layout []int) {
		open := slices.Index(layout, -1)
		if open < 0 {
			layouts = append(layouts, slices.Clone(layout))
			return
		}
		for at := 0; at < len(now.Columns) && len(layouts) < maxLayouts; at++ {
			if !slices.Contains(layout, at) {
				layout[open] = at
				complete(layout)
				layout[open] = -1
			}
		}
	}
	if len(now.Columns) < len(was.Columns) {
		return nil // A row's hash covers the dropped column too.
	}
	complete(lists.Map(was.Columns, func(c catalog.Column) int { return now.Column(c.Name) }))
	for i := range was.Columns {
		for j := 0; j < i && len(layouts) < maxLayouts; j++ {
			swapped := slices.Clone(layouts[0])
			swapped[i], swapped[j] = swapped[j], swapped[i]
			layouts = append(layouts, swapped)
		}
	}
	return layouts
}

// matchByRows adds to matches, for the former columns that have none, what the layouts say under which most rows have their listed hashes.
func (d *digestedTable) matchByRows(shape *digest.Shape, p *digest.Page, layouts [][]int, matches [][]bool) error {
	var row digest.Row
	counts, told := make([]int, len(layouts)), make([][]bool, len(layouts))
	laid := make(change.Row, len(shape.Columns))
	err := d.scan(p.First, p.End, func(image change.Row) error {
		for k, layout := range layouts {
			for i, at := range layout {
				laid[i] = image[at]
			}
			if row.Set(shape, d.db.conn.Encoding(), laid); p.Contradicts(&row) {
				continue
			}
			if counts[k]++; told[k] == nil {
				told[k] = make([]bool, len(laid))
			}
			for i, v := range laid {
				told[k][i] = told[k][i] || !slices.Contains(usualValues, v)
			}
		}
		return nil
	})
	for i, match := range matches {
		if slices.Contains(match, true) {
			continue
		}
		for k, layout := range layouts {
			if counts[k] > 0 && told[k][i] && counts[k] == slices.Max(counts) {
				match[layout[i]] = true
			}
		}
	}
	return err
}
